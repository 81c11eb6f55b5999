"""One classifier seen twice: curved in input space, and flat in feature space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from svmqp.numerics.arrays import Array, dense, largest
from svmqp.plot.canvas import legend, name_axes, two_panels
from svmqp.plot.regions import draw_input_space, draw_plane
from svmqp.plot.view import BuiltIn, View

_FLAT = 1e-12  # a spread across w that is this small beside the whole spread is rounding


def feature_space(solution: BuiltIn, ax: Sequence[Axes] | None = None) -> tuple[Axes, Axes]:
    """Draw a classifier in input space and, beside it, in feature space, where its boundary is straight.

    A feature space of two dimensions is drawn as it is. A larger one is projected onto the plane of w and of the
    direction across w in which the points spread most. That projection keeps every score and every slack.

    Parameters
    ----------
    solution : PrimalSolution, DualSolution, ExactSolution or a fitted estimator
        Of two classes, with two features.
    ax : pair of matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    pair of matplotlib.axes.Axes

    Raises
    ------
    DataError
        If there are not two classes and two features.
    TooLargeError
        If the kernel has no explicit Φ and there are more than 10,000 points.
    """
    view = View(solution, "feature_space")
    view.require_binary()
    points = view.points(2)
    (Phi, w, names), b = feature_plane(view), view.solution.b
    left, right = two_panels(ax)
    legend(left, draw_input_space(left, view, points))
    name_axes(right, *names)
    legend(right, draw_plane(right, view, Phi, lambda Z: Z @ w + b, w, rows=view.space.rows))
    left.set_title("input space")
    right.set_title("feature space")
    return left, right


def feature_plane(view: View) -> tuple[Array, Array, tuple[str, str]]:
    """Return the points that have weight, and w, in a plane of feature space that contains w. Name its axes too."""
    Phi, w = dense(view.space.features), view.solution.w
    if Phi.shape[1] == 2:
        return Phi, w, ("φ₁(x)", "φ₂(x)")
    axes = _plane(Phi, w)
    return Phi @ axes, w @ axes, ("φ(x) across w", "φ(x) along w")


def _plane(Phi: Array, w: Array) -> Array:
    """Return two orthonormal columns: the widest direction across w, and w. The first is 0 if there is none."""
    centred = Phi - Phi.mean(axis=0)
    along = w / np.linalg.norm(w) if w.any() else _widest(centred)
    rest = centred - np.outer(centred @ along, along)
    across = _widest(rest) if largest(rest) > _FLAT * largest(centred) else np.zeros(len(w))
    return np.column_stack([across, along])


def _widest(centred: Array) -> Array:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centred, 1, random_state=0)[2][0]
