"""From the cells of the label column to y, and from a test file's labels to the training file's."""

import unicodedata
from collections import Counter

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.labels import EXACT_DIGITS, label_text, listing, merge_spellings, spelling_key
from svmqp.inputs.points import LARGEST_EXACT_INTEGER
from svmqp.reading.tables.cells import HOLES, TRUTH, is_hole, is_number, to_number
from svmqp.reading.tables.notices import Notices, name_lines

_MOST_CLASSES = 30  # numbers with more distinct values than this are taken for a measurement
_LONGEST_FIXED = 64  # a NumPy string array gives every row the room of the longest, so longer texts stay objects
_SLIP_RARITY = 5  # a spelling is suspect if its neighbour is at least this many times as common
_MOST_COMPARED = 1000  # labels searched for slips, which bounds the work on a column of identifiers


def find_holes(cells: list[str]) -> np.ndarray:
    """Mark the missing labels. Among words, ``-`` and ``None`` are classes."""
    distinct = set(cells)
    holes = {cell for cell in distinct if is_hole(cell)}
    if holes == distinct or not all(map(is_number, distinct - holes)):
        holes = {cell for cell in holes if cell.lower() in HOLES}
    return np.array([cell in holes for cell in cells], dtype=bool)


def parse_labels(cells: list[str], lines: np.ndarray, name: str, mark: str, notices: Notices) -> np.ndarray:
    """Return the labels as booleans, integers or floats if they all are, and otherwise as strings."""
    distinct = dict.fromkeys(cells)
    if all(cell.lower() in TRUTH for cell in distinct):
        return np.array([TRUTH[cell.lower()] for cell in cells])
    numbers = {cell: to_number(cell, mark) for cell in distinct}
    words = [cell for cell, number in numbers.items() if number is None or not np.isfinite(number)]
    if not words:
        # Floats would confuse longer codes, so those stay text.
        too_long = any(cell.isdecimal() and len(cell) > EXACT_DIGITS for cell in distinct)
        if not too_long:
            return whole_if_possible(np.array([numbers[cell] for cell in cells]))
    elif len(distinct) - len(words) > max(_MOST_CLASSES, len(words)) or all(map(is_number, words)):
        raise DataError(
            f"The label column {name!r} holds numbers, but {listing(words[:1])} on line "
            f"{lines[cells.index(words[0])]} is not a finite number with the decimal mark {mark!r}. Correct it."
        )
    y, merged = merge_spellings(np.array(cells, dtype=str if max(map(len, distinct)) <= _LONGEST_FIXED else object))
    for message in merged:
        notices.warn(message)
    warn_of_slips(y, lines, "The label", "class", notices)
    return y


def warn_of_slips(y: np.ndarray, lines: np.ndarray, subject: str, kind: str, notices: Notices) -> None:
    """Point out a rare label that is a common one but for punctuation. A+ and A- show why it is not merged."""
    counts = Counter(y.tolist())
    usual: dict[str, str] = {}
    for label, count in counts.most_common(_MOST_COMPARED):
        letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", label).casefold()))
        common = usual.setdefault(letters, label)
        if letters and _SLIP_RARITY * count <= counts[common]:
            notices.warn(
                f"{subject} {listing([label])} on {name_lines(lines[y == label])} is a {kind} of its own. "
                f"Correct it if it means {listing([common])}."
            )


def whole_if_possible(y: np.ndarray) -> np.ndarray:
    """Return float labels as integers if none has a fraction."""
    return y.astype(np.int64) if np.all((y == np.round(y)) & (np.abs(y) < LARGEST_EXACT_INTEGER)) else y


def align_labels(y: np.ndarray, lines: np.ndarray, training: np.ndarray, notices: Notices) -> np.ndarray:
    """Return test labels in the spelling and type of the training labels."""
    classes = np.unique(training).tolist()
    is_text = training.dtype.kind in "OU"
    if not is_text and y.dtype.kind in "if" and len(classes) > 2:
        is_measurement = training.dtype.kind == "f" or len(classes) > min(_MOST_CLASSES, len(training) / 2)
        if is_measurement:
            return y.astype(np.result_type(y, training))
    known = {_identity(label): label for label in classes}
    exact = {label: label for label in classes}
    distinct, first, inverse = np.unique(y, return_index=True, return_inverse=True)
    aligned, unseen = [], []
    for label, row in zip(distinct.tolist(), first, strict=True):
        match = exact.get(label, known.get(_identity(label)))
        if match is None:
            if len(classes) == 2 or (isinstance(label, str) and not is_text and not is_number(label)):
                raise DataError(
                    f"The label {listing([label])} on line {lines[row]} is not one of the training labels, "
                    f"{listing(classes)}. Code the classes alike in both files."
                )
            match = label_text(label) if is_text else label
            unseen.append(label)
        elif isinstance(label, str) and label != match:
            notices.warn(f"Read the label {listing([label])} as the training label {listing([match])}.")
        aligned.append(match)
    if unseen:
        notices.warn(f"No training row has the label {listing(unseen)}, so no model can predict it.")
    return np.array(aligned, dtype=object if training.dtype == object else None)[inverse]


def _identity(label: object) -> object:
    """Return what two spellings of one label share: its value if it has one, else its letters."""
    if not isinstance(label, str):
        return label
    number = to_number(label, ".") if len(label) <= EXACT_DIGITS else None
    return TRUTH.get(label.lower(), spelling_key(label)) if number is None else number
