"""Find the constraints that no test instance reached, and look for instances that reach them.

Equal optima say nothing about a constraint that was slack in every solution: it could be extra, missing or loosened,
and no value would show it. So a dual agrees only if each inequality of the primal, of the claimed dual and of the
derived dual was tight somewhere, or follows from the others. Likewise, each kink must be crossed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality

from svmqp.derivation.algebra.styles import MatrixStyle
from svmqp.derivation.algebra.symbolic_qp import SymbolicQP
from svmqp.derivation.checking.experiment import DualityClaim, Experiment
from svmqp.derivation.checking.kinks import Border, form_of, kinks
from svmqp.derivation.checking.unusual import more_unusual
from svmqp.derivation.compiling import compiled
from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.optimum import SMALLEST_SCALE, optimum
from svmqp.derivation.parsing.calling import build
from svmqp.derivation.parsing.inputs import Data, ProblemFunction
from svmqp.derivation.parsing.instances import LARGE_TRIALS
from svmqp.errors import DataError
from svmqp.numerics.arrays import largest

TIGHT = 1e-4  # a slack below this share of a constraint's two sides is a solver's way of saying zero
CROSSED = 1e-3  # a point this share beyond a kink has left it, by more than a solver's noise
FEWEST_REACHING = 2  # a single instance may only just touch a constraint, which then cuts nothing off
LEAST_GAIN = 1.02  # a change of the instance is kept if it brings the constraint this many times closer
MOST_GROWTH = 1.15  # room that levels off grows by less in one change, and room that grows like √n by 1.4
NOISE = 1e-9  # in a closeness, from the solver
MOST_SOLVES = 150  # in the search for one constraint
MOST_LISTED = 8  # with more constraints than this they come from a loop, and have no numbers to speak of
PROBED_ENTRIES = 3  # of a vector constraint, in asking whether it follows from the others

Named = dict[str, list[Inequality]]


@dataclass(frozen=True)
class Side:
    """One problem of a claim. On an instance, ``pose`` gives it with its inequalities by name."""

    title: str
    pose: Callable[[Data], tuple[cp.Problem, Named]]

    @classmethod
    def in_symbols(cls, title: str, program: SymbolicQP, symbols: Callable[[Data], Data]) -> Side:
        """A program has each constraint once, however the function looped over it or stacked it."""
        names = [f"the constraint {MatrixStyle().relation(constraint).text}" for constraint in program.constraints]

        def pose(data: Data) -> tuple[cp.Problem, Named]:
            problem = compiled(program, symbols(data))
            pairs = zip(names, problem.constraints, strict=False)
            return problem, {name: [c] for name, c in pairs if isinstance(c, Inequality)}

        return cls(title, pose)

    @classmethod
    def as_written(cls, title: str, function: ProblemFunction, example: Data) -> Side:
        """Constraints and kinks go by their number, or by their form if they come from a loop."""
        sample = build(function, example).problem
        looped, kinks_looped = len(sample.constraints) > MOST_LISTED, len(list(kinks(sample))) > MOST_LISTED

        def pose(data: Data) -> tuple[cp.Problem, Named]:
            problem = build(function, data).problem
            problem = cp.Problem(problem.objective, [_as_inequality(c) for c in problem.constraints])
            named = _named_kinks(problem, kinks_looped)
            for k, c in enumerate(problem.constraints, 1):
                if isinstance(c, Inequality):
                    form = " ≤ ".join(type(side).__name__ for side in c.args)
                    named.setdefault(f"a constraint of the form {form}" if looped else f"constraint {k}", []).append(c)
            for i, variable in enumerate(problem.variables(), 1):
                bounds = (c for c in variable.domain if isinstance(c, Inequality) and np.isfinite(_bound(c)).all())
                named |= {f"bound {k} on variable {i}": [c] for k, c in enumerate(bounds, 1)}
            return problem, named

        return cls(title, pose)

    def only_kinks(self) -> Side:
        """The same problem, with no name for its constraints."""

        def pose(data: Data) -> tuple[cp.Problem, Named]:
            problem, named = self.pose(data)
            return problem, {name: group for name, group in named.items() if isinstance(group[0], Border)}

        return Side(self.title, pose)

    def closeness(self, data: Data) -> dict[str, float]:
        """For each inequality, how close the solution comes to it: 1 if it is tight, and 1/3 if λ = C in λ ≤ 3C."""
        with suppress(DataError, NotDerivableError):
            problem, named = self.pose(data)
            if named and np.isfinite(optimum(problem).value):
                return {name: max(map(_closeness, group)) for name, group in named.items()}
        return {}

    def room(self, name: str, data: Data) -> float:
        """How close the other constraints allow any point to come to one, which is above 1 if they let it pass."""
        try:
            problem, named = self.pose(data)
        except (DataError, NotDerivableError):
            return np.nan
        group, found = named.get(name, []), []
        others = [c for c in (*problem.constraints, *problem.objective.expr.domain) if not any(c is g for g in group)]
        entries = [(c, i) for c in group for i in range(c.size)]
        for k in np.unique(np.linspace(0, len(entries) - 1, PROBED_ENTRIES).astype(int)) if entries else ():
            c, i = entries[k]
            excess = optimum(cp.Problem(cp.Maximize(cp.vec(c.expr, order="C")[i]), others)).value
            found.append(1 + excess / _size(c) if np.isfinite(excess) else excess)
        return float(np.max(found)) if found else np.nan


def still_unreached(sides: list[Side], claim: DualityClaim, experiment: Experiment) -> str | None:
    """The first constraint that stays untested. Each instance that was found on the way joins the ``experiment``."""
    instances = [trial.data for trial in experiment.agreeing if np.isfinite(trial.primal.value)]
    instances.sort(key=lambda data: data["n"] < MOST_LISTED)  # the tiny ones last, since they reach little
    for side in sides:
        for name, start in _unreached(side, instances[: len(LARGE_TRIALS)]).items():
            if _follows_from_the_others(side, name, claim, instances[0]):
                continue
            before = len(experiment.agreeing)
            experiment.extend(claim, _reaching(side, name, claim, start))
            if experiment.counterexample:
                experiment.sought = f"{name} of the {side.title}"
                return None
            if len(experiment.agreeing) < before + FEWEST_REACHING:
                return f"{name} of the {side.title}"
    return None


def _as_inequality(constraint: cp.Constraint) -> cp.Constraint:
    """The same constraint, with two sides if it is a cone that has them."""
    if isinstance(constraint, cp.SOC):
        t, x = constraint.args
        return cp.norm(x, 2, axis=constraint.axis if x.ndim > 1 else None) <= t
    return constraint.args[0] >= 0 if isinstance(constraint, cp.NonNeg) else constraint


def _named_kinks(problem: cp.Problem, looped: bool) -> Named:
    named: Named = {}
    numbers: dict[object, int] = {}
    for node, borders in kinks(problem):
        number = numbers.setdefault(form_of(node) if looped else id(node), len(numbers) + 1)
        for k, border in enumerate(borders, 1):
            named.setdefault(f"side {k} of kink {number} (in {type(node).__name__})", []).append(border)
    return named


def _unreached(side: Side, instances: list[Data]) -> dict[str, Data]:
    """The inequalities that too few instances reach, each with the instance that comes closest."""
    closest: dict[str, tuple[float, Data]] = {}
    reached: Counter[str] = Counter()
    for data in instances:
        for name, closeness in side.closeness(data).items():
            reached[name] += closeness > 1 - TIGHT
            if name not in closest or closeness > closest[name][0]:
                closest[name] = closeness, data
        if reached and min(reached.values()) >= FEWEST_REACHING:
            break
    return {name: data for name, (_, data) in closest.items() if reached[name] < FEWEST_REACHING}


def _follows_from_the_others(side: Side, name: str, claim: DualityClaim, data: Data) -> bool:
    """Beside λ ≤ C, λ ≤ 2C does. 1ᵀλ ≤ 1000C does not, which shows in how its room grows with the points."""
    rooms = []
    for _ in range(2):
        found = []
        for other in (data, *_changes(claim, data)):
            found.append((side.room(name, other), other))
            if not found[-1][0] <= 1 + TIGHT:
                return False
        room, data = max(found, key=lambda pair: pair[0])
        rooms.append(room)
        if room <= found[0][0] + TIGHT * abs(room):
            return True
    return rooms[1] <= MOST_GROWTH * rooms[0]


def _reaching(side: Side, name: str, claim: DualityClaim, data: Data) -> Iterator[Data]:
    """Climb towards an instance that reaches a constraint, and then give each change of it that does so too."""
    closest, candidates = side.closeness(data).get(name, 0.0), _changes(claim, data)
    for _ in range(MOST_SOLVES):
        if (candidate := next(candidates, None)) is None:
            return
        closeness = side.closeness(candidate).get(name, 0.0)
        if closeness > 1 - TIGHT:
            yield candidate
        if closest <= 1 - TIGHT and closeness > min(LEAST_GAIN * closest + NOISE, 1 - TIGHT):
            closest, candidates = closeness, _changes(claim, candidate)


def _changes(claim: DualityClaim, data: Data) -> Iterator[Data]:
    return filter(claim.assumption.holds, more_unusual(claim.inputs, data))


def _closeness(constraint: Inequality) -> float:
    closeness = float(1 + np.max(constraint.expr.value) / _size(constraint))
    return closeness - CROSSED if isinstance(constraint, Border) else closeness


def _size(constraint: Inequality) -> float:
    """The larger side. Near zero there is no scale: at x = 1e-9, x ≥ 0 is tight, and |x| is on its kink."""
    smaller, larger = sorted(largest(np.atleast_1d(side.value)) for side in constraint.args)
    return larger if smaller and not isinstance(constraint, Border) else max(larger, SMALLEST_SCALE)


def _bound(constraint: Inequality) -> np.ndarray:
    return next(side.value for side in constraint.args if side.is_constant())
