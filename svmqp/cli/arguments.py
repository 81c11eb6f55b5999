"""The command's arguments."""

import argparse
from collections.abc import Mapping, Sequence

from svmqp import __version__
from svmqp.reading import BUILTIN_NAMES

KERNELS = ("linear", "poly", "rbf", "sigmoid", "chi2", "intersection", "spectrum", "precomputed")
FLAGS = {
    "label": "--label",
    "features": "--features",
    "decimal": "--decimal",
    "sheet": "--sheet",
    "one_hot=True": "--one-hot",
    "precomputed=True": "--kernel precomputed",
    "labels=False": "--predict",
    "drop_missing=True": "--drop-missing",
    "header=True": "--header",
    "header=False": "--no-header",
    "text=True": "--kernel spectrum",
}
"""The flag for each argument that the library's errors and warnings may name."""


def with_flags(message: str, arguments: Sequence[str], flags: Mapping[str, str] = FLAGS) -> str:
    """Add to a message of the library the flags that stand for the `arguments` that it names."""
    pairs = [f"{flags[argument]} for {argument}" for argument in arguments if argument in flags]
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
    names = ", ".join(BUILTIN_NAMES)
    check.add_argument(
        "data",
        metavar="DATA",
        help=f"a CSV, Excel, ARFF, .mat, .npz or LIBSVM file, - for standard input, or one of: {names}",
    )

    add = check.add_argument_group("the problem").add_argument
    add("-C", type=float, help="the price of slack; inf is the hard margin (default: 1)")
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
    add("--tune", action="store_true", help="choose C and gamma, unless given, by five-fold cross-validation")
    add(
        "--pairs",
        action=argparse.BooleanOptionalAction,
        help="take more than two classes pair by pair, or as one joint problem (default: jointly, unless too many)",
    )

    data = check.add_argument_group("the data")
    add = data.add_argument
    add("--label", metavar="COLUMN", help="the label column, by name or number (default: the last)")
    add("--positive", metavar="LABEL", help="take this class against the rest")
    add("--features", metavar="A,B", help="the feature columns, by name, number or range (default: all others)")
    add("--drop-missing", action="store_true", help="drop the rows with holes, and say how many")
    add("--header", action=argparse.BooleanOptionalAction, help="say whether the first row holds names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="say whether the decimal mark is . or ,")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or number (default: the first with data)")
    add("--one-hot", action="store_true", help="turn each text column into zeros and ones, a column for each value")
    add = data.add_mutually_exclusive_group().add_argument
    add("--scale", action="store_true", help="standardize each feature, using the training rows only")
    add("--scale-range", action="store_true", help="map each feature's training range to [-1, 1], as svm-scale does")

    add = check.add_argument_group("other rows").add_argument
    add("--test", metavar="FILE", help="report the accuracy on this file")
    add("--predict", metavar="FILE", help="print a label for each row of this file as CSV, and the report to stderr")
    add("--output", metavar="FILE", help="write the predictions to this file instead")
    add("--test-sheet", metavar="NAME", help="the sheet of the --test workbook")
    add("--predict-sheet", metavar="NAME", help="the sheet of the --predict workbook")

    add = check.add_argument_group("the solve and its output").add_argument
    add("--solver", help="any installed CVXPY solver (default: OSQP)")
    add("--fast", action="store_true", help="solve and certify only the dual, without CVXPY, as for a large file")
    add("--no-refine", action="store_true", help="judge the solver's own answer, without the exact finish")
    add("--plot", metavar="FILE", help="draw the boundary for two features, and the margins otherwise")
    add("--json", action="store_true", help="print the report as JSON")
    return top
