"""The command's arguments."""

import argparse
from collections.abc import Sequence

from svmqp import __version__
from svmqp.reading import BUILTIN_NAMES

KERNELS = ("linear", "poly", "rbf", "sigmoid", "chi2", "intersection", "spectrum", "precomputed")
FLAGS = {
    "label": "--label",
    "features": "--features",
    "decimal": "--decimal",
    "drop_missing=True": "--drop-missing",
    "header=True": "--header",
    "header=False": "--no-header",
    "text=True": "--kernel spectrum",
}
"""The flag for each argument that the library's errors and warnings may name."""


def with_flags(message: str, arguments: Sequence[str]) -> str:
    """Add to a message of the library the flags that stand for the `arguments` that it names."""
    pairs = [f"{FLAGS[argument]} for {argument}" for argument in arguments if argument in FLAGS]
    return f"{message} On the command line, use {', '.join(pairs)}." if pairs else message


def _gamma(text: str) -> float | str:
    try:
        return text if text in ("scale", "auto") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, 'scale' or 'auto'") from None


def _kernel(text: str) -> str:
    return {"polynomial": "poly", "gaussian": "rbf"}.get(text.lower(), text.lower())


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="svmqp", description="State, solve and verify support vector machines.")
    top.add_argument("--version", action="version", version=f"svmqp {__version__}")
    check = top.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "check",
        help="solve the primal and the dual, and cross-check them",
        description="Solve an SVM's primal and dual independently, and cross-check them.",
        epilog="Exits with 0 when the checks pass, 1 when one fails, and 2 on bad input.",
        allow_abbrev=False,
    )
    check.add_argument(
        "data", metavar="DATA", help=f"a CSV, Excel or LIBSVM file, or one of: {', '.join(BUILTIN_NAMES)}"
    )

    add = check.add_argument_group("the problem").add_argument
    add("-C", type=float, default=1.0, help="the price of slack; inf is the hard margin (default: 1)")
    add(
        "--kernel",
        type=_kernel,
        choices=KERNELS,
        default="linear",
        metavar="NAME",
        help=f"{', '.join(KERNELS)} (default: linear)",
    )
    add("--gamma", type=_gamma, help="a number, scale or auto (default: scale for rbf and sigmoid, otherwise 1)")
    add("--degree", type=int, help="poly's degree, or spectrum's substring length (default: 3)")
    add("--coef0", type=float, help="the constant term (default: 1 for poly, 0 for sigmoid)")
    add("--clip", action="store_true", help="train on the nearest PSD matrix if the kernel is indefinite")

    add = check.add_argument_group("the data").add_argument
    add("--label", metavar="COLUMN", help="the label column, by name or number (default: the last)")
    add("--positive", metavar="LABEL", help="take this class against the rest")
    add("--features", metavar="A,B", help="the feature columns, by name, number or range (default: all others)")
    add("--drop-missing", action="store_true", help="drop the rows with holes, and say how many")
    add("--header", action=argparse.BooleanOptionalAction, help="say whether the first row holds names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="say whether the decimal mark is . or ,")
    add("--scale", action="store_true", help="standardize each feature, using the training rows only")
    add("--test", metavar="FILE", help="report the accuracy on this file")

    add = check.add_argument_group("the solve and its output").add_argument
    add("--solver", help="any installed CVXPY solver (default: OSQP)")
    add("--fast", action="store_true", help="solve and certify only the dual, without CVXPY, as for a large file")
    add("--no-refine", action="store_true", help="judge the solver's own answer, without the exact finish")
    add("--plot", metavar="FILE", help="draw the boundary for two features, and the margins otherwise")
    add("--json", action="store_true", help="print the report as JSON")
    return top
