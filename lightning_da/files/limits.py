"""The size past which a table is refused before it is read."""

import math
from collections.abc import Sequence

from lightning_da.errors import UsageError

MAX_CELLS = 2_000_000_000


def check_size(shape: Sequence[int], where: str) -> None:
    if math.prod(map(int, shape)) > MAX_CELLS:
        raise UsageError(
            f"{where} has shape {tuple(shape)}, past the limit of {MAX_CELLS:,} numbers. Use fewer rows or columns."
        )
