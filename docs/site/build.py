"""Build the manual as a site: ``python docs/site/build.py OUTPUT KATEX``, which is what ``make docs`` runs.

The pages are copied to a scratch folder in the repository's own layout, so the same links work in both. KATEX is the
folder of the npm package `katex`. Any warning fails the build.
"""

import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sphinx.cmd.build import build_main

import svmqp

SITE = Path(__file__).resolve().parent
ROOT = SITE.parents[1]
PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "docs/images/*.png", "notebooks/*.ipynb"]
LISTING = "---\norphan: true\nnosearch: true\n---\n\n# `{name}`\n\n````python\n{code}````\n"


def copy_pages(source: Path) -> None:
    shutil.copytree(SITE, source, dirs_exist_ok=True)
    for pattern in PAGES:
        for page in ROOT.glob(pattern):
            copy = source / page.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(page, copy)


def list_linked_code(source: Path) -> None:
    """Give each Python file that a page links to a page of its own, so that the link shows it and downloads nothing."""
    for page in list(source.rglob("*.md")):
        for link in re.findall(r"\]\(([\w./-]+\.py)\)", page.read_text(encoding="utf-8")):
            name = (page.parent / link).resolve().relative_to(source).as_posix()
            listing = source / f"{name}.md"
            listing.parent.mkdir(parents=True, exist_ok=True)
            listing.write_text(LISTING.format(name=name, code=(ROOT / name).read_text("utf-8")), encoding="utf-8")


def copy_katex(katex: Path, static: Path) -> None:
    """The formulas are typeset during the build, so a reader needs only KaTeX's style sheet and fonts."""
    shutil.copytree(katex / "dist/fonts", static / "katex/fonts")
    shutil.copy(katex / "dist/katex.min.css", static / "katex")
    shutil.copy(katex / "LICENSE", static / "katex")


def build(output: Path, katex: Path) -> int:
    with TemporaryDirectory() as scratch:
        source = Path(scratch).resolve()
        copy_pages(source)
        list_linked_code(source)
        copy_katex(katex, source / "static")
        svmqp.explore().to_html(source / "static/explorer.html")
        typesetter = f"katex_js_path={katex.resolve() / 'dist/katex.min.js'}"
        options = ["--fail-on-warning", "--quiet", "--doctree-dir", str(source / ".doctrees"), "--define", typesetter]
        return build_main([*options, str(source), str(output)])


if __name__ == "__main__":
    sys.exit(build(*map(Path, sys.argv[1:])))
