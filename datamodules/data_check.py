"""What the check of the tables has found, before any training."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from lightning_da.errors import some

#: So many wild cells of a table are listed, and the rest only counted.
MAX_LISTED = 1000


class WildCell(NamedTuple):
    """A value far from the rest of its column. Rows count from 0, and `id` is the row's id in the predictions."""

    table: str
    row: int
    id: str
    column: str
    value: float


@dataclass
class DataCheck:
    """The findings, as plain data.

    Attributes:
        left_out: Why each column that cannot carry over to the target is not used.
        outside: The columns in use of which most target values lie outside the source's range.
        moved: For the columns that moved most, the target's mean minus the source's, in standard deviations.
        wild_cells: The values that were replaced, up to 1,000 of each table.
        wild_counts: How many of those each table has.
    """

    left_out: dict[str, str] = field(default_factory=dict)
    outside: list[str] = field(default_factory=list)
    moved: dict[str, float] = field(default_factory=dict)
    wild_cells: list[WildCell] = field(default_factory=list)
    wild_counts: dict[str, int] = field(default_factory=dict)

    def announce_columns(self) -> None:
        if self.left_out:
            reasons = some((f"{name} ({reason})" for name, reason in self.left_out.items()), 20)
            rank_zero_info(f"Left out, as they cannot carry over to the target: {reasons}")
        self._announce_outside(self.outside, "The target")
        if self.moved:
            shifts = some(f"{name} {shift:+.1f}" for name, shift in self.moved.items())
            rank_zero_info(f"The columns that moved most, in standard deviations: {shifts}")

    def add_outside(self, columns: list[str], table: str) -> None:
        new = [name for name in columns if name not in self.outside]
        self.outside += new
        self._announce_outside(new, table)

    def add_wild_cells(self, cells: list[WildCell], count: int) -> None:
        if not cells or cells[0].table in self.wild_counts:
            return
        self.wild_cells += cells
        self.wild_counts[cells[0].table] = count
        places = ", ".join(f"{cell.value:g} in row {cell.row} of column {cell.column}" for cell in cells[:10])
        rest = f" and {count - 10} more" if count > 10 else ""
        rank_zero_warn(
            f"{cells[0].table} has wild values (rows count from 0): {places}{rest}. A code such as -999 is read as "
            "missing, and any other as the nearest sound value."
        )

    def _announce_outside(self, columns: list[str], table: str) -> None:
        if columns:
            rank_zero_warn(
                f"{table} lies mostly outside the range that the model learns from, in the columns "
                f"{some(columns, 20)}. Check that their units are the same."
            )
