"""A first row may be a header, a title, units or damaged data. No guess about it changes the data silently."""

import pytest

from svmqp.errors import DataError, DataWarning
from svmqp.reading import read_data

pytestmark = pytest.mark.filterwarnings("error")

PEOPLE = "49,30,no\n63,33,yes\n58,27,no\n"
VALUES = "1.5,2.5,0\n3.5,4.5,1\n2.5,1.25,0\n0.5,3.5,1\n"


@pytest.mark.parametrize(
    "content",
    ["35,yes\n" + PEOPLE, "35,maybe\n" + PEOPLE, "NA,no\n" + PEOPLE, "7,u\n1,3,v\n2,4,u\n", "al,u\nbo,3,v\ncy,4,u\n"],
)
def test_a_short_first_row_is_refused(write, content):
    with pytest.raises(DataError, match=r"Line 1 .* one cell fewer"):
        read_data(write(content))


@pytest.mark.parametrize(("first", "header"), [("35,yes", False), ("35", None), ("yes", None), (",,yes", None)])
def test_skipping_what_may_be_data_warns(write, first, header):
    with pytest.warns(DataWarning, match="Skipped line 1"):
        assert read_data(write(f"{first}\n{PEOPLE}"), header=header).X.tolist() == [[49, 30], [63, 33], [58, 27]]


def test_a_header_that_lacks_a_name_warns_of_the_lost_column(write):
    with pytest.warns(DataWarning, match="Skipped column 1"):
        assert read_data(write("bmi,ill\n" + PEOPLE)).X.tolist() == [[30], [33], [27]]


def test_numbers_as_names_above_row_names(write):
    assert read_data(write("400 kind\n1 0.5 a\n2 0.7 b\n"), header=True).X.tolist() == [[0.5], [0.7]]


@pytest.mark.parametrize(
    "content",
    [
        "2019,2020,2021\n" + VALUES,
        "2019,2020,2021\n1500,2500,0\n3000,1000,1\n",
        "2010,2020,kind\n1.5,2,a\n2,3,b\n",
        "400,410,420\n" + VALUES,
        "0.25,0.5,0.75\n" + VALUES,
        "7157,672,1956\n" + VALUES,
    ],
)
def test_a_header_of_numbers_is_pointed_out(write, content):
    path = write(content)
    with pytest.warns(DataWarning, match="Line 1 .* read as data.*header=True"):
        read_data(path)
    assert read_data(path, header=True).feature_names == content.split(",")[:2]
    assert read_data(path, header=False).lines[0] == 1


def test_a_first_row_that_counts_is_not_dropped_silently(write):
    with pytest.warns(DataWarning, match="Line 1 .* read as the header"):
        assert len(read_data(write("1,2,3\n" + VALUES)).y) == 4


@pytest.mark.parametrize(
    "content", ["2,3,1\n" + VALUES, "2019,2020,1\n2017,2021,0\n2020,2022,1\n", "90,3.1,1\n" + VALUES]
)
def test_ordinary_first_rows_are_quiet(write, content):
    assert read_data(write(content)).lines[0] == 1


@pytest.mark.parametrize("units", ["-,-,-", "-,-,", "mm,-,-", "-,kg,-", "[-],[-],[-]", "---,---,---", "–,–,–"])
@pytest.mark.parametrize("body", [PEOPLE, VALUES])
def test_dashes_for_units(write, units, body):
    with pytest.warns(DataWarning, match="Skipped line 2 below the header"):
        data = read_data(write(f"a,b,c\n{units}\n{body}"))
    assert (data.feature_names, data.X.tolist()) == (["a", "b"], read_data(write(body)).X.tolist())
