"""One problem with its data, and a candidate answer to it: what a certificate judges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmqp.display.notation import Notation
from svmqp.inputs.points import Sample
from svmqp.kernels.spaces import Space
from svmqp.numerics.arrays import Array
from svmqp.problem.standard_form import StandardForm


class Weights(NamedTuple):
    """A w as its space stores it, with wᵀφ(xᵢ) for each training point."""

    u: Array
    scores: Array


@dataclass(frozen=True)
class Candidate:
    """A candidate (w, β, λ). `slack` and `mu` come from a primal solve, and `multiplier` from a dual one."""

    w: Weights
    beta: Array
    lam: Array
    slack: Array | None = None
    mu: Array | None = None
    multiplier: Array | None = None


@dataclass(frozen=True)
class Problem:
    """A formulation with its data. `y` holds ±1, class positions or targets, and `classes` the caller's labels."""

    sample: Sample
    space: Space
    form: StandardForm
    notation: Notation
    parameters: dict[str, float]
    y: Array | None
    classes: Array | None
    weights: Array

    @property
    def weighted(self) -> bool:
        return bool(np.any(self.weights[self.space.rows] != 1))

    def direction(self, u: Array) -> Weights:
        """Compute the training scores of `u` from the data."""
        return Weights(u, self.space.scores(u))

    def recover(self, lam: Array) -> Weights:
        """Return w = X·Diag(y)·λ, or its counterpart in another formulation."""
        return self.direction(self.space.combine(self.form.alpha(lam)))

    def bias(self, beta: Array) -> Array:
        """Return the part of β that is added to the scores."""
        b = beta[: self.form.biases] if self.form.biases else np.zeros(self.form.outputs)
        return b if self.form.outputs > 1 else b.reshape(())

    def describe(self) -> str:
        """Name the problem in one line."""
        n, *width = self.sample.values.shape
        size = f"{n:,} points"
        if width and self.space.kernel.kind != "gram":
            size += f", {width[0]:,} feature{'s' * (width[0] > 1)}"
        if absent := n - len(self.space.rows):
            size += f" ({absent:,} with zero weight)"
        settings = [f"{name} = {value:g}" for name, value in self.parameters.items()]
        settings += ["weighted"] if self.weighted else []
        settings += [] if self.form.biases else ["no bias"]
        return f"{self.notation.title}: {size}, {', '.join([repr(self.space.kernel), *settings])}"
