"""A live primal–dual explorer for Jupyter. It needs the ``notebook`` extra, which is imported on first use."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmqp.kernels import Kernel
    from svmqp.widgets.explorer import Explorer

__all__ = ["explore"]


def explore(
    X: Any = None, y: Any = None, *, C: float = 1.0, kernel: "Kernel | None" = None, without: str | None = None
) -> "Explorer":
    """Return a Jupyter widget in which you edit an SVM, and watch its primal, its dual and their cross-check.

    Parameters
    ----------
    X : array_like or data frame of shape (n, 2), optional
        At most 300 points, one per row. Without `X` and `y`, the explorer starts from a small example.
    y : array_like of shape (n,), optional
        Any two labels. The larger in sort order is +1. One class, or no points at all, is a valid start.
    C : float, default 1
        The price of slack. ``float("inf")`` is the hard margin.
    kernel : Kernel, default Linear()
        Any kernel on vectors. It joins the menu if it is not there already.
    without : {"balance", "lower", "upper"}, optional
        A constraint to drop from the dual: yᵀλ = 0, λ ≥ 0 or λ ≤ C.

    Returns
    -------
    Explorer
        Its `X`, `y`, `C`, `kernel` and `without` can be read and set, and `update` sets several at once.
        Its `svm`, `report` and `message` follow every change. `to_html` writes it as a page that needs no Python.

    Raises
    ------
    DataError
        If the data or a parameter is invalid.
    TooLargeError
        If there are more than 300 points.
    ImportError
        If the ``notebook`` extra is not installed.

    Examples
    --------
    >>> explorer = explore([[0, 0], [2, 0]], ["no", "yes"], C=10)
    >>> explorer.report.ok, round(explorer.report.dual.objective, 9)
    (True, 0.5)
    """
    try:
        import anywidget  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "explore needs anywidget, which comes with svmqp's notebook extra. In a clone of svmqp, run "
            'pip install ".[notebook]" and then restart JupyterLab.',
            name="anywidget",
        ) from error
    from svmqp.widgets.explorer import Explorer

    return Explorer(X, y, C, kernel, without)
