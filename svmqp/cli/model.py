"""What the command fits, and what comes of fitting it."""

from dataclasses import dataclass, field
from typing import Any

from svmqp.certificate.report import Report
from svmqp.cli.scaling import Scaling
from svmqp.formulations.base import Indefinite
from svmqp.kernels import Kernel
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
