import io

import pytest

from svmqp.errors import DataError
from svmqp.reading import read_data, read_like

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.errors.DataWarning")

TABLE = "kind,u,note,v\na,1.5,x,2\nb,3,y,4\n"


@pytest.mark.parametrize(
    "content",
    [
        "v,u\n6,5\n8,7\n",
        "kind,u,note,v\n?,5,x,6\n,7,y,8\n",
        "u,v,kind\n5,6,\n7,8,\n",
        "5,x,6\n7,y,8\n",
        "a,5,x,6\nb,7,y,8\n",
        "5,6\n7,8\n",
    ],
)
def test_tables(write, content):
    new = read_like(write(content), read_data(write(TABLE), "kind", features="u,v"), labels=False)
    assert (new.X.tolist(), new.y) == ([[5, 6], [7, 8]], None)


@pytest.mark.parametrize("content", ["u,w\n5,6\n", "1,2,3,4,5\n", "5\n6\n"])
def test_tables_that_do_not_match(write, content):
    with pytest.raises(DataError, match="column"):
        read_like(write(content), read_data(write(TABLE), "kind", features="u,v"), labels=False)


@pytest.mark.parametrize("content", ["u\n5,5\n7,25\n", "5,5\n7,25\n", "u;y\n5,5;a\n7,25;b\n"])
def test_one_column_with_decimal_commas(write, content):
    assert read_like(write(content), read_data(write("u;y\n1,5;a\n2;b\n")), labels=False).X.tolist() == [[5.5], [7.25]]


@pytest.mark.parametrize("content", ["see you\nwin, now\nso long\n", 'text\nsee you\n"win, now"\nso long\n'])
def test_one_column_of_text(write, content):
    training = read_data(write("text,label\naa,0\nbb,1\n"), text=True)
    assert read_like(write(content), training, labels=False).X.tolist() == ["see you", "win, now", "so long"]


@pytest.mark.parametrize("label", ["", "0 ", "? ", "-1 "])
def test_libsvm_text_from_a_stream(write, label):
    stream = io.BytesIO(f"{label}2:5\n# note\n{label}1:7 2:8\n".encode())
    new = read_like(stream, read_data(write("1 1:1\n-1 2:1\n")), labels=False)
    assert (new.X.tolist(), new.lines.tolist()) == ([[0, 5], [7, 8]], [1, 3])
