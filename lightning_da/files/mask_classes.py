"""Decides which class each value of a folder's masks stands for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lightning_da.errors import UsageError, some
from lightning_da.files.masks import MAX_CLASSES, Code

#: The class index of a pixel that is neither trained on nor scored.
IGNORED = -1
#: For each mask, its values with the number that the file stores for each, as in `MaskFile`.
Survey = Mapping[Path, Mapping[Code, int | None]]
# Numbers below this, or below twice their count, are class indices. Greys are spread out to be seen.
_LOW_INDEX = 40


class MaskClasses(NamedTuple):
    """The value of each class in the order of their indices, and the values that are ignored."""

    values: list[Code]
    ignored: list[Code]


def source_classes(survey: Survey, values: Sequence[Code] | None, ignore: Sequence[Code] | None) -> MaskClasses:
    """What the user has stated, and otherwise what the source's masks show."""
    numbers = _stored_numbers(survey)
    present = {code for mask in survey.values() for code in mask}
    if ignore is None:
        ignored = [code for code in _usually_ignored(survey, present, numbers) if code not in (values or ())]
    else:
        ignored = [*ignore, *(code for code, number in numbers.items() if number in ignore and code not in ignore)]
    if values is not None:
        if len(values) < 2 or len({*values, *ignored}) < len(values) + len(set(ignored)):
            raise UsageError(f"mask_values is {list(values)}. Give two or more, each once, and none that is ignored.")
        return MaskClasses(list(values), ignored)

    found = sorted(present.difference(ignored), key=lambda code: _place(code, numbers))
    if not 2 <= len(found) <= MAX_CLASSES:
        raise UsageError(
            f"The source's masks have {len(found)} different values ({some(found)}), but segmentation takes 2 to "
            f"{MAX_CLASSES} classes. Each pixel must hold its class, and not the number of its object."
        )
    if found[1:] == [0]:  # Of two classes, black is the background wherever a palette has it.
        found.reverse()
    indices = [code for code in found if isinstance(code, int)]
    if len(indices) == len(found) > 2 and indices[0] == 0 and _are_indices(indices):
        found = list(range(indices[-1] + 1))  # A class that the source lacks must not renumber the later ones.
        found = [code for code in found if code not in ignored]
    return MaskClasses(found, ignored)


def class_indices(survey: Survey, classes: MaskClasses) -> dict[Path, list[int]]:
    """For each mask, the class of each of its values. A folder may write the source's classes in another way."""
    known = dict.fromkeys(classes.ignored, IGNORED) | {code: index for index, code in enumerate(classes.values)}
    present = {code for mask in survey.values() for code in mask}
    if len(classes.values) == 2 and classes.values[0] == 0 and classes.values[1] not in present:
        others = present - {0}
        if len(others) == 1 and (others.isdisjoint(classes.ignored) or others == {255}):
            known[others.pop()] = 1
    if 255 not in known and _are_indices(classes.values) and classes.values[-1] in present:
        known[255] = IGNORED
    if present <= known.keys():
        return {path: [known[code] for code in mask] for path, mask in survey.items()}

    # Greys and colours may be given by their indices, and indices may have a palette.
    by_number: dict[Code | None, int] = {} if 255 in classes.values else {255: IGNORED}
    if _are_indices(classes.values):
        by_number.update(known.items())
    else:
        by_number.update((index, index) for index in range(len(classes.values)))
    if all(number in by_number for mask in survey.values() for number in mask.values()):
        return {path: [by_number[number] for number in mask.values()] for path, mask in survey.items()}
    strange = {code: path for path, mask in survey.items() for code in mask if code not in known}
    places = some((f"{code} in {path}" for code, path in strange.items()), 3)
    raise UsageError(
        f"Some masks have values that are none of the classes ({some(classes.values, 10)}): {places}. "
        "Correct the masks, or list those values in ignore=."
    )


def _stored_numbers(survey: Survey) -> dict[Code, int]:
    """The number that stands for each value in every file, or nothing if the files do not agree."""
    pairs = {pair for mask in survey.values() for pair in mask.items()}
    numbers = {code: number for code, number in pairs if number is not None}
    return numbers if len(pairs) == len(numbers) == len(set(numbers.values())) else {}


def _place(code: Code, numbers: dict[Code, int]) -> tuple[int, Code]:
    """Colours follow their palette. Greys go from black to white, however a palette has them."""
    if any(isinstance(other, str) for other in numbers):
        return 0, numbers[code]
    return isinstance(code, str), code


def _usually_ignored(survey: Survey, present: set[Code], numbers: dict[Code, int]) -> list[Code]:
    """Negative numbers, and 255 beside class indices."""
    negative: list[Code] = [code for code in present if isinstance(code, int) and code < 0]
    has_palette = any(isinstance(code, str) for code in numbers)
    stored = {code: numbers[code] if has_palette else code for code in present.difference(negative)}
    last = [code for code, number in stored.items() if number in (255, 65535)]
    others = [number for code, number in stored.items() if code not in last]
    if len(last) != 1 or len(others) < 2 or not _are_indices(others):
        return negative
    if set(stored) == {0, 1, 255} and not any({1, 255} <= mask.keys() for mask in survey.values()):
        with_one, with_white = (next(path for path, mask in survey.items() if code in mask) for code in (1, 255))
        raise UsageError(
            f"{with_one} has the value 1 and {with_white} has 255, and no mask has both. If they are one class, pass "
            "mask_threshold=0. If 255 marks pixels without a label, pass ignore=255."
        )
    return negative + last


def _are_indices(codes: Sequence[Code]) -> bool:
    return all(isinstance(code, int) and code < max(_LOW_INDEX, 2 * len(codes)) for code in codes)
