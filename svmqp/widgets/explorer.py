"""The widget: it keeps the current problem, and exchanges it with the browser.

The browser sends its whole state, one request at a time. Each request is answered by one new `_scene`, which carries
the request's token, the state that now holds, and the picture of its solution.
"""

import re
import threading
from dataclasses import replace
from importlib.resources import files
from typing import Any

import anywidget
import numpy as np
import traitlets

from svmqp.errors import DataError, TooLargeError
from svmqp.formulations.soft_margin import SVM
from svmqp.inputs.labels import label_text
from svmqp.kernels import Kernel, Linear
from svmqp.numerics.arrays import Array
from svmqp.widgets.controls import CONSTRAINTS, Controls, gamma_of, standard_menu, with_gamma
from svmqp.widgets.outcome import solve
from svmqp.widgets.picture import picture, window_around
from svmqp.widgets.points import MAX_POINTS, LabelledPoints, as_points, example

_STATIC = files("svmqp.widgets") / "static"
_SCRIPTS = ("dom", "session", "controls", "axes", "plane", "editing", "bars", "verdict", "main")
_KEEP: Any = object()


def _one_module() -> str:
    """Join the scripts, because a widget is sent as one module and so cannot import its neighbours."""
    source = "\n".join((_STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    return re.sub(r"^import .*\n", "", source, flags=re.MULTILINE)


class Explorer(anywidget.AnyWidget):
    """An SVM that you edit with the mouse or from Python. `svmqp.explore` makes one.

    Attributes
    ----------
    X, y, C, kernel, without
        The current problem, as in `explore`. Setting one solves again.
    svm : SVM or None
        The current problem as an `SVM`, or None while the points and the kernel do not make one.
    report : Report or None
        The cross-check on display, or None while there is none. ``observe(function, "report")`` follows it.
    message : str
        What the widget says about the current problem. It is empty when there is nothing to explain.
    """

    _esm = _one_module()
    _css = (_STATIC / "explorer.css").read_text(encoding="utf-8")
    _scene = traitlets.Dict(read_only=True).tag(sync=True)
    report = traitlets.Any(None, read_only=True)

    def __init__(self, X: Any, y: Any, C: float, kernel: Kernel | None, without: str | None) -> None:
        if (X is None) != (y is None):
            raise DataError("Pass both X and y, or neither to start from an example.")
        points = example() if X is None else as_points(X, y, np.array([-1, 1]))
        controls = Controls(standard_menu(points.X)).with_C(C).with_dropped(without)
        controls = controls.with_kernel(Linear() if kernel is None else kernel, points.X)
        self._lock = threading.RLock()  # JupyterLab may deliver a drag on another thread while a cell runs
        self._revision = 0
        self._frame(points)
        self._show(points, controls)
        super().__init__()  # last, so that the browser's model is never without a scene
        self.on_msg(self._receive)

    @property
    def X(self) -> Array:
        """The points, one per row, as a read-only copy."""
        return _read_only(self._points.X)

    @X.setter
    def X(self, X: Any) -> None:
        self.update(X=X)

    @property
    def y(self) -> Array:
        """The caller's own labels, as a read-only copy."""
        return _read_only(self._points.y)

    @y.setter
    def y(self, y: Any) -> None:
        self.update(y=y)

    @property
    def C(self) -> float:
        """The price of slack, which is ∞ for the hard margin."""
        return self._controls.C

    @C.setter
    def C(self, C: float) -> None:
        self.update(C=C)

    @property
    def kernel(self) -> Kernel:
        """The kernel, with a ``gamma="scale"`` replaced by its value."""
        return self._controls.kernel

    @kernel.setter
    def kernel(self, kernel: Kernel) -> None:
        self.update(kernel=kernel)

    @property
    def without(self) -> str | None:
        """The name of the constraint that is dropped from the dual, or None."""
        return self._controls.without

    @without.setter
    def without(self, name: str | None) -> None:
        self.update(without=name)

    @property
    def svm(self) -> SVM | None:
        """The current problem, with all its constraints."""
        return self._svm

    @property
    def message(self) -> str:
        """What the widget says about the current problem."""
        return " ".join(self._scene["result"]["messages"])

    def update(
        self, X: Any = _KEEP, y: Any = _KEEP, *, C: float = _KEEP, kernel: Kernel = _KEEP, without: str | None = _KEEP
    ) -> None:
        """Change any parts of the problem together, and solve once. If an argument is refused, nothing changes.

        Parameters
        ----------
        X, y, C, kernel, without : optional
            As in `explore`. What is left out stays as it is. A new `X` moves the axes to frame it.
        """
        with self._lock:
            points, controls = self._points, self._controls
            if X is not _KEEP or y is not _KEEP:
                points = as_points(points.X if X is _KEEP else X, points.y if y is _KEEP else y, points.classes)
                if points.names is None and (X is _KEEP or y is _KEEP):
                    points = replace(points, names=self._points.names)
            controls = controls if C is _KEEP else controls.with_C(C)
            controls = controls if kernel is _KEEP else controls.with_kernel(kernel, points.X)
            controls = controls if without is _KEEP else controls.with_dropped(without)
            if X is not _KEEP:
                controls = controls.suited_to(points.X)
                self._frame(points)
            self._revision += 1
            self._show(points, controls)

    def __repr__(self) -> str:
        status = self.message or "The cross-check passes."
        return f"<Explorer: {len(self.X)} points, {self.kernel!r}, C = {self.C:g}. {status}>"

    def _frame(self, points: LabelledPoints) -> None:
        self._window = window_around(points.X)
        self._usual_gamma = gamma_of(standard_menu(points.X)["RBF"])

    def _receive(self, _widget: Any, request: dict[str, Any], _buffers: Any) -> None:
        """Answer every request, or the browser would wait for ever. One made before a change from Python is void."""
        with self._lock:
            answer = self._scene | {"token": request.get("token")}
            if request.get("revision") != self._revision:
                self.set_trait("_scene", answer)
                return
            try:
                points, controls = self._read(request["state"])
            except (KeyError, TypeError, ValueError, TooLargeError) as error:
                result = self._scene["result"] | {"messages": [f"That change was refused. {error}"]}
                self.set_trait("_scene", answer | {"result": result})
                return
            self._show(points, controls, answer["token"])

    def _read(self, state: dict[str, Any]) -> tuple[LabelledPoints, Controls]:
        menu = {name: with_gamma(kernel, state["gammas"][name]) for name, kernel in self._controls.menu.items()}
        controls = Controls(menu).with_C(state["C"]).with_dropped(state["without"])
        if state["kernel"] not in menu:
            raise DataError(f"The menu has no kernel {state['kernel']!r}.")
        points = self._points.edited(state["X"], state["positive"])
        return points, replace(controls, choice=state["kernel"], hard=bool(state["hard"]))

    def _show(self, points: LabelledPoints, controls: Controls, token: str | None = None) -> None:
        outcome = solve(points, controls)
        scene = {
            "token": token,
            "revision": self._revision,
            "state": {
                "X": points.X.tolist(),
                "positive": points.positive.tolist(),
                "C": controls.soft_C,
                "hard": controls.hard,
                "kernel": controls.choice,
                "gammas": {name: gamma_of(kernel) for name, kernel in controls.menu.items()},
                "without": controls.without,
            },
            "window": self._window,
            "usualGamma": self._usual_gamma,
            "maxPoints": MAX_POINTS,
            "classes": [label_text(label) for label in points.classes],
            "names": points.names or ["x₁", "x₂"],
            "constraints": CONSTRAINTS,
            "result": picture(outcome, self._window),
        }
        self._points, self._controls, self._svm = points, controls, outcome.svm
        self.set_trait("_scene", scene)
        self.set_trait("report", outcome.report)


def _read_only(values: Array) -> Array:
    """Make ``explorer.X[0] = ...`` an error, since it could not reach the picture."""
    copy = values.copy()
    copy.flags.writeable = False
    return copy
