"""Write the explorer as one HTML file: the front end, a solver in JavaScript, and the problem to start from."""

import json
from dataclasses import replace
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from svmqp.errors import DataError, warn
from svmqp.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid
from svmqp.widgets import words
from svmqp.widgets.controls import Controls
from svmqp.widgets.points import LabelledPoints
from svmqp.widgets.scene import GRID, Framing, scene_of
from svmqp.widgets.sources import joined, static_text

MAX_DEGREE = 10
"""The page works with a polynomial kernel's monomials, and past this degree their sizes differ by too many digits."""
_KERNELS_OF_THE_PAGE = f"Linear, RBF, Sigmoid, and Polynomial with degree ≤ {MAX_DEGREE} and coef0 ≥ 0"


def write_page(path: str | PathLike[str], points: LabelledPoints, controls: Controls, framing: Framing) -> None:
    """Write the page. It stores no answer: whatever it shows, it has solved and checked itself."""
    kernels = {name: _described(kernel) for name, kernel in controls.menu.items() if _page_has(kernel)}
    for name in controls.menu.keys() - kernels.keys():
        reason = f"A page without Python cannot compute {controls.menu[name]!r}. It has {_KERNELS_OF_THE_PAGE}."
        if name == controls.choice:
            raise DataError(reason)
        warn(f"{reason} That kernel is left out of the page's menu.")
    controls = replace(controls, menu={name: controls.menu[name] for name in kernels})

    blank: dict[str, Any] = dict.fromkeys(["primal", "dual", "bias"], "none")
    blank |= {"messages": [], "named": [], "ok": None, "checks": [], "curves": {}, "multipliers": None}
    scene = scene_of(points, controls, framing)
    scene |= {"result": blank, "blank": blank, "kernels": kernels, "grid": GRID, "words": _words(points)}
    page = Template(static_text("page/page.html")).substitute(
        style=static_text("explorer.css"),
        solver=joined("page/worker.js"),
        front_end=joined("page/page.js"),
        scene=json.dumps(scene, allow_nan=False).replace("<", r"\u003c"),  # so that no label can end its <script>
    )
    Path(path).expanduser().write_text(page, encoding="utf-8")


def _page_has(kernel: Kernel) -> bool:
    """A subclass may compute anything, so only these very classes count."""
    if type(kernel) is Polynomial:
        return kernel.degree <= MAX_DEGREE and kernel.coef0 >= 0
    return type(kernel) in (Linear, RBF, Sigmoid)


def _described(kernel: Kernel) -> dict[str, Any]:
    """Return all of a kernel but its γ, which the page's slider holds."""
    parameters = {name: float(getattr(kernel, name)) for name in ("degree", "coef0") if hasattr(kernel, name)}
    return {"family": type(kernel).__name__, **parameters}


def _words(points: LabelledPoints) -> dict[str, Any]:
    return {
        "empty": words.EMPTY,
        "oneClass": [words.one_class(points.classes, positive) for positive in (False, True)],
        "mercer": words.MERCER,
        "nothingToDrop": words.NOTHING_TO_DROP,
        "uncertified": words.UNCERTIFIED,
        "unsolved": words.UNSOLVED,
        "without": words.WITHOUT,
    }
