import numpy as np
import pytest

from svmqp.errors import DataError
from svmqp.inputs.labels import merge_spellings, one_against_rest

PENGUINS = ["Adelie Penguin (Pygoscelis adeliae)", "Gentoo penguin (Pygoscelis papua)"]


@pytest.mark.parametrize("dtype", [str, object])
def test_spellings_merge_to_the_commonest(dtype):
    y = np.array(["Spam ", "spam", "not spam", "spam", "not  spam", "SPAM"], dtype=dtype)
    merged, notices = merge_spellings(y)
    assert merged.tolist() == ["spam", "spam", "not spam", "spam", "not spam", "spam"]
    assert "'Spam ', 'SPAM' as 'spam' in 2 of 6 rows" in notices[0]
    assert len(notices) == 2
    assert y[0] == "Spam "


@pytest.mark.parametrize("y", [[1, 2], [True, False], ["a", "b"], np.array([1, "a", None], dtype=object)])
def test_other_labels_pass_through(y):
    y = np.asarray(y)
    merged, notices = merge_spellings(y)
    assert merged is y
    assert notices == []


@pytest.mark.parametrize(
    ("y", "positive", "name"),
    [
        ([1, -1], "+1", "1"),
        ([1.0, 2.0], "1", "1"),
        ([-1, 1], "−1", "-1"),
        (["+1", "-1"], "1", "+1"),
        ([True, False], "true", "True"),
        ([True, False], "1", "True"),
        (["spam", "nonspam"], "SPAM", "spam"),
        (["a", "A"], "a", "a"),
        (["+", "-"], "+", "+"),
        (PENGUINS, "adel", PENGUINS[0]),
        (["Iris-setosa", "Iris-virginica"], "setosa", "Iris-setosa"),
    ],
)
def test_positive_class_is_found(y, positive, name):
    mask, matched = one_against_rest(np.array(y), positive)
    assert mask.tolist() == [True, False]
    assert matched == name


@pytest.mark.parametrize(
    ("y", "positive", "message"),
    [
        (PENGUINS, "penguin", "could be any of"),
        ([10, 20], "1", "The labels are 10, 20"),
        (["class 10", "class 2"], "class 1", "not a label"),
        (["spam", "ham"], "", "'ham', 'spam'"),
    ],
)
def test_positive_class_is_not_guessed(y, positive, message):
    with pytest.raises(DataError, match=message):
        one_against_rest(np.array(y), positive)
