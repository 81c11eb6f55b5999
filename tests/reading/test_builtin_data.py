import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer

from svmqp.errors import DataError
from svmqp.reading import BUILTIN_NAMES, builtin

SHAPES = {"breast-cancer": (569, 30), "iris": (150, 4), "moons": (200, 2), "xor": (4, 2), "parabola": (100, 2)}


def separable(X, y):
    rows = -y[:, None] * np.column_stack([X, np.ones(len(y))])
    return linprog(np.zeros(3), rows, -np.ones(len(y)), bounds=(None, None)).success


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_shape_and_repeatability(name):
    data = builtin(name)
    assert data.X.shape == (len(data.y), len(data.feature_names)) == SHAPES[name]
    assert data.X.dtype == np.float64
    assert np.array_equal(data.X, builtin(name).X)


def test_real_data_is_scikit_learns():
    X, y = load_breast_cancer(return_X_y=True)
    data = builtin("Breast_Cancer")
    assert np.array_equal(data.X, X)
    assert np.array_equal(data.y, y)
    assert np.unique(builtin("iris").y).tolist() == ["setosa", "versicolor", "virginica"]


def test_toy_data_needs_its_lift():
    parabola, xor = builtin("parabola"), builtin("xor")
    assert not separable(parabola.X, parabola.y)
    assert separable(parabola.X ** [2, 1], parabola.y)
    assert not separable(xor.X, xor.y)


def test_unknown_name_lists_the_names():
    with pytest.raises(DataError, match="'moons'"):
        builtin("moon")
