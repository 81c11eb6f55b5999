"""What the explorer says about a problem, in a notebook and on a page of its own alike."""

from svmqp.inputs.labels import label_text
from svmqp.numerics.arrays import Array
from svmqp.widgets.controls import CONSTRAINTS

_REMEDY = "Lower C, change γ, or standardize the features."

EMPTY = "There are no points. Click on the plane to add some of each class."
MERCER = (
    "This kernel breaks Mercer's condition on these points: the Gram matrix is not symmetric and positive "
    "semidefinite, so the dual is not concave. Choose another kernel."
)
NOTHING_TO_DROP = "The hard margin has no λ ≤ C to drop, so this is the whole dual."
UNCERTIFIED = f"This answer is not certified. {_REMEDY}"
UNSOLVED = f"The solver found no answer. {_REMEDY}"

_WHY_UNBOUNDED = {
    "balance": "It is now the dual of a hard margin with b = 0, and no such boundary separates these classes.",
    "lower": "It now asks for every point to lie exactly on the margin, and within float64 no boundary does that.",
    "upper": "It is now the dual of the hard margin, and these classes are not separable with this kernel.",
}
_HOW_TO_BIND = {
    "balance": "Move a support vector, so that b = 0 is no longer optimal.",
    "lower": "Add a point well beyond its margin.",
    "upper": "Lower C, or drag a point towards the other class.",
}
WITHOUT = {
    name: {
        "unbounded": f"Without {formula} the dual is unbounded, so it has no λ to check. {_WHY_UNBOUNDED[name]}",
        "unsolved": f"The dual without {formula} could not be solved. {_REMEDY}",
        "slack": f"{formula} does not bind here: the dual's optimum satisfies it anyway, so the check still passes. "
        + _HOW_TO_BIND[name],
        "caught": f"Without {formula} the dual solves another problem, and the cross-check catches it.",
    }
    for name, formula in CONSTRAINTS.items()
}
"""For each constraint, the four things that dropping it can come to."""


def one_class(classes: Array, positive: bool) -> str:
    """Say that every point is of the +1 class, or that every point is of the other."""
    other, only = map(label_text, classes if positive else classes[::-1])
    return f"Every point is of class {only}. Add a point of class {other}, or flip one."
