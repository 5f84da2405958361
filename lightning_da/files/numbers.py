"""Numbers as people write them: decimal commas, grouped thousands, and the many ways to say "missing"."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from lightning_da.errors import UsageError

_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV", "#WERT!"]
MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "<NA>", "?", "-", "–", "—"]
MISSING += _SPREADSHEET_ERRORS

#: Anything that was meant as a number, such as `12 %` or `$3`, so that it is named instead of becoming a category.
NUMBER_LIKE = "[-+−(]?[$€£¥]? ?[-+−]?[0-9.,][0-9.,' ’\xa0\u202f]*(?:[eE][-+]?[0-9]+)?[ \xa0]?[%$€£¥]?[-)]?"
_BOOLEANS = {"true": "1", "false": "0", "True": "1", "False": "0", "TRUE": "1", "FALSE": "0"}
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"[0-9]{{1,4}}[-/. ](?:[0-9]{{1,2}}|{_MONTH})[-/. ][0-9]{{2,4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}"
_DATE = rf"(?:{_DAY})(?:[ T].*)?"
_SAMPLE = 2000


def number_pattern(decimal: str) -> str:
    """Numbers with this decimal mark, whose thousands may be grouped by the other mark, a space or an apostrophe."""
    group = "[" + ("," if decimal == "." else ".") + " '’\xa0\u202f]"
    mark = re.escape(decimal)
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+)"
    return rf"[-+]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def decimal_mark(cells: Iterable[str], separator: str, expected: str | None, where: str) -> str:
    """The mark that these cells show. If they could have either, it is the `expected` one, which is the source's."""
    marked = {cell for cell in cells if "," in cell or "." in cell}
    if expected != "," and not any("," in cell for cell in marked):
        return "."
    as_point, as_comma = (set(filter(re.compile(number_pattern(mark)).fullmatch, marked)) for mark in ".,")
    if as_point - as_comma:
        return "."
    if as_comma - as_point:
        return ","
    examples = sorted(cell for cell in as_comma if "," in cell)
    if separator == "," and not examples:
        return "."
    if expected is not None:
        return expected
    if not examples:
        return "."
    if separator == ";":
        return ","
    raise UsageError(
        f"In {where}, the comma of {examples[0]} could mark decimals or thousands. Set decimal to ',' or '.'."
    )


def holds_numbers(values: pd.Series) -> bool:
    """Whether most of the column was meant as numbers."""
    if pd.api.types.is_numeric_dtype(values):
        return True
    return not isinstance(values.dtype, pd.CategoricalDtype) and _mostly(values, NUMBER_LIKE)


def holds_dates(values: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(values):
        return False
    grouped = _mostly(values, number_pattern(","))  # As 1.234.567
    return not grouped and _mostly(values, _DATE)


def as_numbers(values: pd.Series, decimal: str, where: str) -> np.ndarray:
    """The column as float64, with NaN where a number is missing."""
    if pd.api.types.is_complex_dtype(values):
        raise UsageError(f"{where} holds complex numbers. Give their real and imaginary parts as two columns.")
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    # A long file's column can hold parsed numbers beside text. Those must not be read again with a decimal comma.
    values = values.astype(object)
    parsed = values.map(lambda value: isinstance(value, float)).to_numpy(bool)
    texts = _texts(values.mask(parsed))
    wrong = np.flatnonzero(~texts.str.fullmatch(number_pattern(decimal)).fillna(True).to_numpy(bool))
    if len(wrong):
        raise UsageError(
            f"{where}: {texts.iloc[wrong[0]]!r} in row {wrong[0]} (from 0) is not a plain number with the decimal "
            f"mark {decimal!r}. Mend it, leave the cell empty, or list the column in ignore=."
        )
    digits = texts.str.replace(f"[^-+0-9eE{decimal}]", "", regex=True).str.replace(",", ".")
    numbers = digits.to_numpy(dtype=object, na_value=np.nan).astype(np.float64)
    numbers[parsed] = values[parsed]
    return numbers


def _texts(values: pd.Series) -> pd.Series:
    texts = values.astype("string").str.strip().str.replace("−", "-").replace(_BOOLEANS)
    return texts.mask(texts.isin(MISSING))


def _mostly(values: pd.Series, pattern: str) -> bool:
    texts = _texts(values.dropna().iloc[:_SAMPLE]).dropna()
    return bool(2 * texts.str.fullmatch(pattern).sum() > len(texts))
