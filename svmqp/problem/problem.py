"""One problem with its data, and a candidate answer to it: what a certificate judges."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.display.notation import Notation
from svmqp.display.words import counted
from svmqp.inputs.points import Sample
from svmqp.kernels.spaces import Space, Weights
from svmqp.numerics.arrays import Array
from svmqp.problem.standard_form import StandardForm
from svmqp.problem.task import Task
from svmqp.storage import Stored


@dataclass(frozen=True)
class Candidate(Stored):
    """A candidate (w, β, λ). `slack` and `mu` come from a primal solve, and `multiplier` from a dual one."""

    w: Weights
    beta: Array
    lam: Array
    slack: Array | None = None
    mu: Array | None = None
    multiplier: Array | None = None


@dataclass(frozen=True)
class Problem(Stored):
    """A formulation with its data. `parameters` and `notation` are only printed."""

    sample: Sample
    sample_weights: Array
    space: Space
    form: StandardForm
    task: Task
    notation: Notation
    parameters: dict[str, float]
    extra_conditions: tuple[Any, ...] = ()
    """What this formulation checks besides the common conditions. Each is called as those are."""

    @property
    def weighted(self) -> bool:
        return bool(np.any(self.sample_weights[self.space.rows] != 1))

    def recover(self, lam: Array) -> Weights:
        """Return w = X·Diag(y)·λ, or its counterpart in another formulation."""
        return self.space.weights(self.space.combine(self.form.alpha(lam)))

    def bias(self, beta: Array) -> Array:
        """Return b in the caller's units."""
        return self.form.bias(beta) + self.task.offset

    def describe(self) -> str:
        """Name the problem in one line."""
        remarks = ["weighted"] if self.weighted else []
        if not self.form.biases:
            remarks.append("no bias")
        return ", ".join([describe(self.notation.title, self.sample, self.space, self.parameters), *remarks])


def describe(title: str, sample: Sample, space: Space, parameters: dict[str, float]) -> str:
    """Name a formulation with its data, its kernel and its parameters."""
    n, *width = sample.values.shape
    size = f"{n:,} points"
    if width and space.kernel.kind != "gram":
        size += f", {counted(width[0], 'feature')}"
    if (absent := n - len(space.rows)) > 0:
        size += f" ({absent:,} with zero weight)"
    settings = [repr(space.kernel), *(f"{name} = {value:g}" for name, value in parameters.items())]
    return f"{title}: {size}, {', '.join(settings)}"
