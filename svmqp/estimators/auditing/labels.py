"""Match the labels that an audit is given with the classes that a model was fitted on."""

from typing import Any

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.labels import listing
from svmqp.inputs.points import Sample, as_column
from svmqp.numerics.arrays import Array


def class_codes(model: Any, y: Any, sample: Sample, weights: Array) -> Array:
    """Return each point's position among the model's classes. A point of zero weight may be in none, and gets −1."""
    name, positions = type(model).__name__, {label: i for i, label in enumerate(model.classes_)}
    if y is None:
        raise DataError(f"To audit this {name}, pass the y that it was fitted on.")
    labels = as_column(y, sample, "y")
    codes = np.array([positions.get(label, -1) for label in labels])
    if np.any(codes[weights > 0] < 0) or len(set(codes) - {-1}) < len(positions):
        raise DataError(
            f"The {name} was fitted with the classes {listing(model.classes_)}, but y has "
            f"{listing(dict.fromkeys(labels))}. Pass its training data."
        )
    if empty := sorted(set(positions.values()) - set(codes[weights > 0])):
        raise DataError(
            f"No point of the class {listing(model.classes_[empty])} has weight, so the {name} had no problem to solve "
            "for it. Fit it without those points."
        )
    return codes
