"""What the command fits, and what comes of fitting it."""

from argparse import Namespace
from dataclasses import dataclass, field, fields
from typing import Any

from svmqp.certificate.report import Report
from svmqp.cli.scaling import Scaling
from svmqp.errors import DataError
from svmqp.formulations.base import Indefinite
from svmqp.kernels import Kernel
from svmqp.kernels.names import named
from svmqp.numerics.arrays import Array


@dataclass(frozen=True)
class Choices:
    """The choices that, with the training rows, settle a classifier."""

    C: float
    kernel: Kernel
    indefinite: Indefinite
    scaling: Scaling


@dataclass(frozen=True)
class Fitted:
    """A report, and the labels that the very solutions in it give to each file's rows.

    `lines` go into the report's summary, and `facts` into its JSON.
    """

    report: Report
    predicted: dict[str, Array]
    lines: list[tuple[str, str]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


def choices_of(args: Namespace, notices: list[str]) -> Choices:
    """Return what the flags ask for, before any tuning."""
    given = {name: getattr(args, name) for name in ("gamma", "degree", "coef0") if getattr(args, name) is not None}
    kernel = named(args.kernel, **given, **({"k": args.degree} if "degree" in given else {}))
    takes = {"degree" if field.name == "k" else field.name for field in fields(kernel)}  # type: ignore[arg-type]
    notices += [f"--{name} has no effect on the {args.kernel} kernel." for name in given if name not in takes]
    scaling: Scaling = "standard" if args.scale else "range" if args.scale_range else None
    if scaling and args.kernel in ("spectrum", "precomputed", "chi2", "intersection"):
        flag = "--scale" if args.scale else "--scale-range"
        raise DataError(f"{flag} centres and scales real features, which the {args.kernel} kernel cannot take.")
    return Choices(1.0 if args.C is None else args.C, kernel, "clip" if args.clip else "raise", scaling)
