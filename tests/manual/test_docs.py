"""The examples in the README and the manual run, and their links lead somewhere."""

import doctest
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

import svmqp
from svmqp.cli import main

matplotlib.use("Agg")
ROOT = Path(__file__).parents[2]
PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)
    assert "svmqp" in str(blocks(page, "python"))


def test_commands_on_builtin_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("svmqp check")]
    runnable = [command for command in commands if command[1] in svmqp.reading.BUILTIN_NAMES]
    assert runnable and [main(command) for command in runnable] == [0] * len(runnable)


def test_the_readme_shows_the_real_report(capsys):
    def without_residuals(text):  # they, and the row at which a tolerance is read, depend on rounding
        return re.sub(r"\d\.\de[-+]\d\d| +normalize.*", "", text)

    main(["check", "breast-cancer"])
    assert without_residuals(capsys.readouterr().out) == without_residuals(blocks("README.md", "text")[0])


def test_docstring_example():
    assert tuple(doctest.testmod(svmqp.formulations.soft_margin)) == (0, 2)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", PAGES[page].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


def test_every_export_is_in_the_api_page():
    text = PAGES["docs/api.md"].read_text(encoding="utf-8")
    assert [name for name in svmqp.__all__ + svmqp.kernels.__all__ if name not in text] == []
    assert all(hasattr(svmqp, name) for name in svmqp.__all__)
