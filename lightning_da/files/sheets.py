"""Reads each format that has rows and named columns, with pandas' reader for it."""

import io
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from lightning_da.errors import UsageError, some
from lightning_da.files.delimited import Expectations, Sheet, parse_delimited
from lightning_da.files.limits import check_size
from lightning_da.files.text import MAX_TEXT_BYTES, format_of, read_text

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
SHEET_FORMATS = (*DELIMITED, *WORKBOOKS, *_JSON_LINES, *_PARQUET)


def read_sheet(path: Path, expected: Expectations, notes: list[str]) -> Sheet:
    suffix = format_of(path)
    if suffix in _PARQUET:
        return Sheet(_read_parquet(path), expected.decimal or ".")
    if suffix in _JSON_LINES:
        return Sheet(_read_json_lines(path, notes), expected.decimal or ".")
    if suffix in WORKBOOKS:
        # A sheet has titles, units and empty rows just as the CSV that it would be saved as.
        return parse_delimited(workbook_text(path), str(path), expected._replace(decimal=None), notes, separator=",")
    return parse_delimited(read_text(path, notes), str(path), expected, notes)


def workbook_text(path: Path) -> str:
    """The one sheet that holds a table, as CSV."""
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                    raise UsageError(f"{path} unpacks to over {MAX_TEXT_BYTES // 10**9} GB. Save it as Parquet.")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    except UsageError:
        raise
    except (CalamineError, OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise UsageError(f"Cannot read {path} as a workbook ({error}). Save it again, or as CSV.") from error
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1} or sheets
    filled = {name: sheet for name, sheet in tables.items() if sheet.size}
    if len(filled) > 1:
        raise UsageError(f"{path} has tables in the sheets {some(filled)}. Save the one to use as a file of its own.")
    return "".join(sheet.to_csv(header=False, index=False, lineterminator="\n") for sheet in filled.values())


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        about = pyarrow.parquet.read_metadata(path)
        check_size((about.num_rows, about.num_columns), str(path))
        return pd.read_parquet(path)
    except UsageError:
        raise
    except (pyarrow.ArrowException, LookupError, OSError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot read {path} as Parquet ({error}). Save it again.") from error


def _read_json_lines(path: Path, notes: list[str]) -> pd.DataFrame:
    text = read_text(path, notes).strip()
    try:
        return pd.read_json(io.StringIO(text), lines=not text.startswith("["), dtype=False, precise_float=True)
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(
            f"Cannot read {path} as JSON Lines ({error}). Give one object on each line, or a list of them."
        ) from error
