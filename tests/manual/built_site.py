"""Open the built site from disk in Chromium. `make test-docs` builds it first, so `make test` leaves this file out."""

from pathlib import Path

import pytest
from widgets.conftest import browser  # noqa: F401

import svmqp

SITE = Path(__file__).parents[2] / "build/site"
PATIENCE = 120_000  # milliseconds


@pytest.fixture
def page(browser):  # noqa: F811
    """Whatever a test does, the site must load only its own files, find them all, and raise no error."""
    page, requests, faults = browser.new_page(viewport={"width": 800, "height": 900}), [], []
    page.set_default_timeout(PATIENCE)
    page.route("http*://**", lambda route: route.abort())
    page.on("request", lambda request: requests.append(request.url))
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error.message))
    yield page
    page.close()
    assert requests
    assert [url for url in requests if not url.startswith((SITE.as_uri(), "blob:", "data:"))] == []
    assert faults == []


def visit(page, name):
    page.goto(f"{SITE.as_uri()}/{name}")
    page.evaluate("document.fonts.ready")


def test_every_page_fits_a_narrow_window_and_shows_no_raw_latex(page):
    names = [path.relative_to(SITE).as_posix() for path in SITE.rglob("*.html")]
    assert "notebooks/01-primal-to-dual.html" in names
    for name in names:
        visit(page, name)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        page.evaluate("document.querySelectorAll('.katex, .highlight-python, code').forEach(part => part.remove())")
        assert not any(sign in page.inner_text("body") for sign in ("$", r"\begin{", r"\lambda")), name


def test_formulas_are_set_in_their_own_font(page):
    visit(page, "docs/formulations.html")
    assert "KaTeX_Math" in page.evaluate("[...document.fonts].filter(f => f.status == 'loaded').map(f => f.family)")


def test_the_front_page_has_a_live_explorer(page):
    visit(page, "index.html")
    explorer = page.frame_locator("iframe.explorer")
    explorer.get_by_text("PASSED").wait_for()
    explorer.locator("select", has_text="complete").select_option("balance")
    explorer.get_by_text("FAILED").wait_for()


@pytest.mark.parametrize(("word", "found"), [("Karush", "01-primal-to-dual"), ("check_mercer", "reference/kernels")])
def test_search_finds_notebooks_and_docstrings(page, word, found):
    visit(page, f"search.html?q={word}")
    page.locator(f"#search-results a[href*='{found}']").first.wait_for()


def test_the_reference_has_each_public_name_and_no_internal_one(page):
    visit(page, "reference/svmqp.html")
    listed = page.evaluate("[...document.querySelectorAll('dt[id]')].map(term => term.id.replace('svmqp.', ''))")
    assert set(svmqp.__all__) - set(listed) == {"estimators", "kernels", "plot"}  # these have pages of their own
    assert "SVM.cross_check" in listed and "SVM.statements" not in listed
