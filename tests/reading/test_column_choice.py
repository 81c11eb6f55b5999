"""Choosing columns, and holes, in a field survey with text columns and missing values."""

import pytest

from svmqp.errors import DataError, DataWarning
from svmqp.reading import read_data

pytestmark = pytest.mark.filterwarnings("error")

SURVEY = """\
Species,Stage,"Length, total (mm)",Body Mass,Skew,skew,Comments
Wren,"Adult, 1 egg",39.1,3750,1,2,Wet.
Wren,"Adult, 1 egg",NA,3800,3,4,
Robin,Chick,40.3,,5,6,NA
Robin,Chick,36.7,3450,7,8,
"""


def test_text_columns_are_named_with_the_way_out(write):
    with pytest.raises(
        DataError, match=r"'Species' has 'Wren' on line 2.*`features`.*'Body Mass'.*'Comments'.*`label`"
    ):
        read_data(write(SURVEY))


def test_holes_are_named_with_the_way_out(write):
    with pytest.raises(DataError, match=r"2 of 4 rows.*\(mm\)' on line 3; 'Body Mass' on line 4.*drop_missing=True"):
        read_data(write(SURVEY), "species", features=[3, 4])


@pytest.mark.parametrize(
    "features",
    [
        ["length, total (mm)", "BODY MASS"],
        [3, 4],
        range(3, 5),
        "Length, total (mm), body mass",
        '"Length, total (mm)",Body Mass',
        "3,4",
        "3-4",
    ],
)
def test_only_holes_in_chosen_columns_drop_rows(write, features):
    with pytest.warns(DataWarning, match="Dropped 2 of 4 rows for missing values: lines 3, 4"):
        data = read_data(write(SURVEY), "SPECIES", features=features, drop_missing=True)
    assert data.X.tolist() == [[39.1, 3750], [36.7, 3450]]
    assert (data.y.tolist(), data.lines.tolist(), data.label_name) == (["Wren", "Robin"], [2, 5], "Species")


def test_exact_case_wins_and_order_is_the_callers(write):
    assert read_data(write(SURVEY), 1, features="skew,Skew").X[0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("label", "features", "message"),
    [
        ("kind", None, "`label`.* 'kind', which is not a column.*'Species'"),
        (1, [0], "numbered 1 to 7"),
        (1, "SKEW", "fits the columns 5, 6"),
        (1, [5, "Skew"], "more than once"),
        (1, [], "names no column"),
        (1, [1.5], "name or number"),
        (None, "5-7", "both a feature and the label"),
    ],
)
def test_bad_choice(write, label, features, message):
    with pytest.raises(DataError, match=message):
        read_data(write(SURVEY), label, features=features)


def test_feature_string_that_splits_two_ways(write):
    path = write('a,b,"a,b",y\n1,2,3,u\n')
    with pytest.raises(DataError, match="one column or several"):
        read_data(path, features="a,b")
    assert read_data(path, features='"a,b","a"').X.tolist() == [[3, 1]]


@pytest.mark.parametrize("row", [",1", "?,1", "n/a,1", "NaN,1", "#N/A,1", "-,1", "5,", "5,NA", "5,-", "5"])
def test_kinds_of_hole(write, row):
    with pytest.warns(DataWarning, match="Dropped 1 of 4 rows"):
        data = read_data(write(f"x,y\n1,0\n{row}\n3,1\n4,1\n"), drop_missing=True)
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [3], [4]], [0, 1, 1])


def test_dropping_never_hides_text_or_leaves_nothing(write):
    with pytest.raises(DataError, match="'two' on line 3"):
        read_data(write("x,y\n1,0\ntwo,1\n3,1\n4,0\n"), drop_missing=True)
    with pytest.raises(DataError, match="'z' in every row"):
        read_data(write("x,z,y\n1,,0\n2,,1\n"), features="z", drop_missing=True)
