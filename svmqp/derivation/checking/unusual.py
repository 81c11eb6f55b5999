"""Small changes that each make an instance more unusual in one way, within what its inputs allow."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svmqp.derivation.parsing.inputs import Data, InputTable
from svmqp.derivation.parsing.instances import with_grams

STRETCH = 10.0  # by which one change scales an array or a parameter
OUTLIER_STRETCH = 1.6  # gentler, since an outlier that goes too far pulls the fit along
MOST_POINTS = 128  # a dense solve with this many takes about a tenth of a second


def more_unusual(inputs: InputTable, data: Data) -> Iterator[Data]:
    """The instance with other scales, with a point further out or tighter classes, or with more points."""
    outlier = _outlier(inputs, data)
    for change in (*_rescaled(inputs, data), *_reshaped(inputs, data, outlier), *_repeated(inputs, data, outlier)):
        yield with_grams(inputs, data | change)


def _rescaled(inputs: InputTable, data: Data) -> Iterator[Data]:
    for item in inputs.values():
        if item.gram_of or (item.sizes and not item.open_ended):
            continue
        value = data[item.name]
        if item.sizes:
            others = [value * STRETCH, value / STRETCH]
        else:
            others = list(item.choices) or [end + (value - end) / STRETCH for end in (item.low, item.high)]
            others += [value * STRETCH] if item.open_ended else []  # C has no largest value
        yield from ({item.name: other} for other in others if not np.array_equal(other, value))


def _reshaped(inputs: InputTable, data: Data, outlier: int) -> Iterator[Data]:
    for name in _measurements(inputs):
        offsets = _from_class_means(inputs, data, name)
        alone = np.zeros_like(offsets)
        alone[outlier] = offsets[outlier]
        yield {name: data[name] + (OUTLIER_STRETCH - 1) * alone}
        yield {name: data[name] + (1 / OUTLIER_STRETCH - 1) * alone}
        yield {name: data[name] + (1 / STRETCH - 1) * (offsets - alone)}


def _repeated(inputs: InputTable, data: Data, outlier: int) -> Iterator[Data]:
    """Each point twice, with the outlier or without it."""
    index = np.arange(data["n"])
    for again in (np.delete(index, outlier), index) if 2 * data["n"] <= MOST_POINTS else ():
        change: Data = {"n": len(index) + len(again)}
        for item in inputs.values():
            for axis in (axis for axis, size in enumerate(item.sizes) if size == "n"):
                change[item.name] = np.take((data | change)[item.name], [*index, *again], axis=axis)
        yield change


def _measurements(inputs: InputTable) -> list[str]:
    """The arrays in which a point may take any value: its features and its target."""
    free = (item for item in inputs.values() if item.open_ended and not item.positive)
    return [item.name for item in free if item.points or item.sizes == ("n",)]


def _outlier(inputs: InputTable, data: Data) -> int:
    """The point that is furthest from the mean of its class, or whose target is furthest from the mean."""
    names = _measurements(inputs)
    if not names:
        return 0
    offsets = _from_class_means(inputs, data, "y" if "y" in names else names[0])
    return int(np.linalg.norm(offsets.reshape(data["n"], -1), axis=1).argmax())


def _from_class_means(inputs: InputTable, data: Data, name: str) -> np.ndarray:
    classes = data["y"] if "y" in inputs and inputs["y"].choices else np.zeros(data["n"])
    return data[name] - np.array([data[name][classes == own].mean(axis=0) for own in classes])
