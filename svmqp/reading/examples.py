"""The built-in data sets. None needs a download, and each is the same on every call."""

from collections.abc import Callable

import numpy as np

from svmqp.errors import DataError
from svmqp.inputs.labels import listing
from svmqp.reading.dataset import Dataset


def _dataset(X: np.ndarray, y: np.ndarray, names: list[str] | None = None, label: str = "label") -> Dataset:
    return Dataset(X.astype(np.float64), y, names or ["x1", "x2"], label, np.arange(1, len(y) + 1))


def _breast_cancer() -> Dataset:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    return _dataset(data.data, data.target, data.feature_names.tolist(), "benign")


def _iris() -> Dataset:
    from sklearn.datasets import load_iris

    data = load_iris()
    return _dataset(data.data, data.target_names[data.target], list(data.feature_names), "species")


def _moons() -> Dataset:
    from sklearn.datasets import make_moons

    return _dataset(*make_moons(200, noise=0.2, random_state=0))


def _xor() -> Dataset:
    X = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    return _dataset(X, -X[:, 0] * X[:, 1])


def _parabola() -> Dataset:
    generator = np.random.default_rng(0)
    y = np.tile([1, -1], 50)
    x1 = generator.uniform(-2, 2, len(y))
    return _dataset(np.column_stack([x1, x1**2 + y * generator.uniform(0.3, 1.5, len(y))]), y)


_MAKERS: dict[str, Callable[[], Dataset]] = {
    "breast-cancer": _breast_cancer,
    "iris": _iris,
    "moons": _moons,
    "xor": _xor,
    "parabola": _parabola,
}
BUILTIN_NAMES = tuple(_MAKERS)


def builtin(name: str) -> Dataset:
    """Return a built-in data set.

    Parameters
    ----------
    name : {"breast-cancer", "iris", "moons", "xor", "parabola"}
        ``breast-cancer`` is scikit-learn's, unscaled, with 1 for benign. ``iris`` has three named species.
        ``moons`` is 200 noisy points, and ``xor`` the four corners (±1, ±1). ``parabola`` is 100 points that no
        line separates until they are lifted to (x₁², x₂).

    Returns
    -------
    Dataset
        Its ``lines`` number the rows from 1.
    """
    maker = _MAKERS.get(name.lower().replace("_", "-"))
    if maker is None:
        raise DataError(f"There is no built-in data set {name!r}. The names are {listing(BUILTIN_NAMES)}.")
    return maker()
