"""The course: every notebook runs, its exercises mark themselves, and what is committed reads well without running."""

import re
import runpy
import warnings
from fractions import Fraction
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

COURSE = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(COURSE.glob("*.ipynb"))
HELPERS = runpy.run_path(str(COURSE / "course.py"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", [])


def printed(cell, stream="stdout"):
    return "".join(output.text for output in cell.get("outputs", []) if output.get("name") == stream)


def solved(exercise, solution):
    """Return the exercise with the solution in place of its `name = ...`, as a student would leave it."""
    code = re.search(r"```python\n(.*)\n```", solution.source, re.DOTALL)[1]
    source, blanks = re.subn(r"^\w+ = \.\.\..*$", lambda _: code, exercise.source, flags=re.MULTILINE)
    assert blanks == 1
    return nbformat.v4.new_code_cell(source)


def test_the_course_has_eight_notebooks_in_order():
    assert [path.name[:3] for path in NOTEBOOKS] == [f"0{number}-" for number in range(1, 9)]


@each_notebook
def test_it_runs_unsolved_and_accepts_the_intended_solutions(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    exercises = [cell for cell in notebook.cells if tagged(cell, "exercise")]
    solutions = [cell for cell in notebook.cells if tagged(cell, "solution")]
    answers = [solved(*pair) for pair in zip(exercises, solutions, strict=True)]
    notebook.cells += answers

    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": COURSE}}).execute()

    assert len(exercises) >= 3
    for exercise, answer in zip(exercises, answers, strict=True):
        assert printed(exercise).startswith("Not answered yet.")
        assert printed(answer).endswith("✓ Right.\n"), answer.source
    warned = "".join(printed(cell, "stderr") for cell in notebook.cells)
    assert "Warning" not in warned


@each_notebook
def test_it_is_committed_with_small_clean_outputs(path):
    notebook, text = nbformat.read(path, as_version=4), path.read_text(encoding="utf-8")
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]

    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)
    assert "vnd.jupyter.widget" not in text
    assert not re.search(r"site-packages|ipykernel_\d|\.py:\d", text)
    assert len(text) < 400_000


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([\w./-]+\.(?:ipynb|md))\)", prose)
    assert links
    assert [link for link in links if not (COURSE / link).exists()] == []


@pytest.mark.parametrize(
    ("answer", "expected", "verdict"),
    [
        (..., 1.0, "Not answered yet."),
        (1 + 1e-9, 1.0, "✓ Right."),
        (1.001, 1.0, "✗ Not yet. Hint: think"),
        (float("nan"), 1.0, "✗ Not yet."),
        (0, 0.0, "✓ Right."),
        (1.0, [1.0, 1.0], "✗ Not yet: your answer has shape ()"),
        ("one", 1.0, "✗ Not yet"),
        ([Fraction(1, 3)], [Fraction(1, 3)], "✓ Right."),
        ([1 / 3], [Fraction(1, 3)], "✗ Not yet."),
        (3, lambda answer: answer > 2, "✓ Right."),
        (1, lambda answer: answer > 2, "✗ Not yet."),
        (1, lambda answer: len(answer) > 2, "✗ Not yet: object of type 'int'"),
    ],
)
def test_check_tells_right_from_wrong(answer, expected, verdict, capsys):
    HELPERS["check"](answer, expected, "think")
    assert capsys.readouterr().out.startswith(verdict)


def test_warnings_are_printed_without_a_path(capsys):
    with HELPERS["print_warnings"]():
        warnings.warn("mind the gap", UserWarning, stacklevel=1)
    assert capsys.readouterr() == ("UserWarning: mind the gap\n", "")
