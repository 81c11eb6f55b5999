"""``svmqp check``: pose the problem, solve and verify it, and print the report."""

import json
import sys
import warnings
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from threading import Timer
from typing import Any

import numpy as np

from svmqp.certificate.report import Report
from svmqp.cli.inputs import LoadedData, load
from svmqp.errors import DataError, DataWarning, NotPSDError, TooLargeError, UncertifiedWarning
from svmqp.formulations.base import Formulation, Indefinite
from svmqp.formulations.multiclass import MulticlassSVM
from svmqp.formulations.soft_margin import SVM
from svmqp.inputs.labels import listing
from svmqp.kernels.names import named
from svmqp.routes.limits import size_problem

PATIENCE_SECONDS = 5


def check(args: Namespace) -> int:
    """Run the command. What would be a warning in Python is a note in the report."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        warnings.simplefilter("ignore", UncertifiedWarning)
        figure = _figure(args.plot) if args.plot else None
        inputs = load(args)
        report = _verify(args, inputs)
        accuracy = {"training": _correct(report.dual, None, inputs.y)}
        if inputs.test_y is not None:
            accuracy["test"] = _correct(report.dual, inputs.test_X, inputs.test_y)
        report.notes[:0] = inputs.notices
        if figure:
            _draw(figure, report.dual, args.plot)

    if args.json:
        shares = {f"{name}_accuracy": right / count for name, (right, count) in accuracy.items()}
        print(json.dumps(report.to_dict() | shares, indent=2))
    else:
        print(report.text([(f"{name} accuracy", f"{k / n:.2%} ({k:,} of {n:,})") for name, (k, n) in accuracy.items()]))
    return 0 if report.ok else 1


def _verify(args: Namespace, inputs: LoadedData) -> Report:
    given = {name: getattr(args, name) for name in ("gamma", "degree", "coef0") if getattr(args, name) is not None}
    kernel = named(args.kernel, **given, **({"k": args.degree} if "degree" in given else {}))
    takes = {"degree" if field.name == "k" else field.name for field in fields(kernel)}  # type: ignore[arg-type]
    inputs.notices += [f"--{name} has no effect on the {args.kernel} kernel." for name in given if name not in takes]

    classes = np.unique(inputs.y)
    indefinite: Indefinite = "clip" if args.clip else "raise"
    one_class = f"The labels are {listing(classes)}. Use --positive to take one of them against the rest."
    if len(classes) > 2 and np.inf == args.C:
        raise DataError(f"A hard margin takes two classes. {one_class}")
    if args.fast and (len(classes) > 2 or args.solver or args.no_refine):
        raise DataError("--fast takes two classes (see --positive), and goes with neither --solver nor --no-refine.")
    try:
        kind = MulticlassSVM if len(classes) > 2 else SVM
        svm: Formulation = kind(inputs.X, inputs.y, args.C, kernel, indefinite=indefinite)
        excess = size_problem(svm.problem)
        if not isinstance(svm, SVM) or args.solver or args.no_refine or not (excess or args.fast):
            return _cross_check(svm, args)
        reason = f"This is too large for the cross-check through CVXPY. {excess}." if excess else "--fast was given."
        inputs.notices.append(f"{reason} So only the dual was solved, by svm.solve(), and certified over all points.")
        return svm.solve().certificate
    except NotPSDError as error:
        raise NotPSDError(str(error).replace('indefinite="clip"', "--clip")) from error
    except TooLargeError as error:
        hint = one_class if len(classes) > 2 else "Leave out --solver, --no-refine and --clip to take that route."
        raise TooLargeError(f"{error} {hint}") from error


def _cross_check(svm: Formulation, args: Namespace) -> Report:
    """Cross-check, and tell someone at a terminal why the wait is long."""
    advice = " --fast certifies the dual alone, far sooner." if isinstance(svm, SVM) else ""
    patience = Timer(
        PATIENCE_SECONDS, print, [f"svmqp: still solving both sides through CVXPY.{advice}"], {"file": sys.stderr}
    )
    if sys.stderr.isatty():
        patience.start()
    try:
        return svm.cross_check(args.solver or "OSQP", refine=not args.no_refine)
    finally:
        patience.cancel()


def _correct(solution: Any, X: Any, y: Any) -> tuple[int, int]:
    predicted = solution.problem.task.predict(solution.training_scores) if X is None else solution.predict(X)
    return int(np.sum(predicted.astype(object) == y.astype(object))), len(y)


def _figure(file: str) -> Any:
    """Make the figure first, so that a file that cannot be written is refused before the solve."""
    from matplotlib.figure import Figure

    figure, path = Figure(figsize=(7, 5), layout="constrained"), Path(file)
    if path.suffix[1:].lower() not in set(figure.canvas.get_supported_filetypes()) - {"pgf"}:
        raise DataError(f"--plot needs a file name that ends in .png, .pdf or .svg, but got {file!r}.")
    if not path.parent.is_dir():
        raise DataError(f"--plot cannot write {file!r}, because the folder {str(path.parent)!r} does not exist.")
    return figure


def _draw(figure: Any, solution: Any, file: str) -> None:
    from svmqp import plot

    problem = solution.problem
    planar = problem.sample.values.shape[1:] == (2,) and problem.space.kernel.kind != "gram"
    (plot.boundary if planar else plot.margins)(solution, ax=figure.add_subplot())
    figure.savefig(file, dpi=150)
