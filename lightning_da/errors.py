"""The errors that the command line shows as one line, without a traceback."""

from collections.abc import Iterable


class UsageError(ValueError):
    """An argument or an input file is wrong. The message says what was found and what to do."""


class NonFiniteError(FloatingPointError):
    """Training produced NaN or infinity."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items in a message, and count the rest."""
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
