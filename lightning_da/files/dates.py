"""Reads a column of dates, and tells the cycles that it covers."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_ISO = "ISO8601"
_OFFSET = r"(?<=[0-9]:[0-9]{2})((?:\.[0-9]+)?) ?(?:Z|UTC|[+-][0-9]{2}:?[0-9]{2})$"


def date_format(column: pd.Series) -> str | None:
    """The format that reads nearly all of it. None if there is none, or if day and month could be either way round."""
    texts = _texts(column).dropna()
    if not len(texts):
        return None
    with warnings.catch_warnings(action="ignore"):  # That the guess has the other order than was asked for.
        guesses = {guess_datetime_format(texts.iloc[0], dayfirst=order) for order in (True, False)}
    for forms in ([_ISO], [form for form in guesses if form]):
        counts = {form: read_dates(texts, form).count() for form in forms}
        best = [form for form, count in counts.items() if count >= max(0.9 * len(texts), *counts.values())]
        if len(best) == 1:
            return best[0]
    return None


def read_dates(column: pd.Series, form: str) -> pd.Series:
    """In the local time that is written, since that is what the cycles of life follow."""
    return pd.to_datetime(_texts(column), format=form, errors="coerce")


def cycle_phases(dates: pd.Series) -> dict[str, np.ndarray]:
    """How far each date is through each cycle, from 0 to 1."""
    phases = {
        "time of day": (dates.dt.hour + dates.dt.minute / 60) / 24,
        "day of week": dates.dt.day_of_week / 7,
        "time of year": (dates.dt.day_of_year - 1) / 365.25,
    }
    return {name: phase.to_numpy(dtype=float, na_value=np.nan) for name, phase in phases.items()}


def usable_cycles(dates: pd.Series) -> list[str]:
    """A cycle that the source does not go through several times would be a clock."""
    dates = dates.dropna()
    days = (dates.max() - dates.min()).days
    needs = {"time of day": (3, 24, 4), "day of week": (21, 7, 5), "time of year": (360, 12, 11)}
    cycles = []
    for name, phases in cycle_phases(dates).items():
        least_days, parts, least_parts = needs[name]
        if days >= least_days and len(np.unique(np.floor(phases * parts + 1e-6))) >= least_parts:
            cycles.append(name)
    return cycles


def _texts(column: pd.Series) -> pd.Series:
    return column.astype("string").str.strip().astype(object).str.replace(_OFFSET, r"\1", regex=True)
