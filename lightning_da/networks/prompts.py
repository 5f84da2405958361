"""From the names of classes, as folders have them, to the phrases that a text tower reads."""

import re
from collections.abc import Mapping, Sequence

from lightning_da.errors import UsageError, some

_TEMPLATES = ("{}", "a photo of a {}")


def prompts(classes: Sequence[str], folders: Mapping[str, str], descriptions: Mapping[str, str]) -> list[list[str]]:
    """Equally many for each class. `folders` has the names of classes that a list only numbers."""
    by_name = {name.casefold(): text for name, text in descriptions.items()}
    names = [(name, folders.get(name, name)) for name in classes]
    if strangers := by_name.keys() - {name.casefold() for pair in names for name in pair}:
        raise UsageError(
            f"There is no class {some(sorted(strangers))} to describe. The classes are {some(classes, 12)}."
        )
    phrases = []
    for name, folder in names:
        description = by_name.get(name.casefold()) or by_name.get(folder.casefold())
        phrases.append([description or template.format(_words(folder)) for template in _TEMPLATES])
    return phrases


def _words(name: str) -> str:
    """As "black footed albatross" for 001.Black_footed_Albatross, and "sea lake" for SeaLake."""
    name = re.sub(r"^[0-9]+[._ -]+(?=[^\W\d]{3})", "", name)
    return " ".join(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).replace("_", " ").lower().split())
