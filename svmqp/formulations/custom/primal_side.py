"""Solve the user's own primal, and certify the answer by that problem's KKT conditions."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.certificate.across import EVIDENCE, GAP, accuracy, constraint_tolerance, score_tolerance
from svmqp.certificate.custom_solution import CustomSolution, Findings
from svmqp.certificate.program_conditions import Optimality, check
from svmqp.certificate.report import Check, Report
from svmqp.display.activity import report_activity
from svmqp.display.typesetting import spell
from svmqp.formulations.custom import stand_in_checks
from svmqp.formulations.custom.analysis import Analysis
from svmqp.formulations.custom.compiled import Values
from svmqp.kernels.spaces import ExplicitSpace
from svmqp.numerics.arrays import Array, largest
from svmqp.problem.program import MatrixProgram
from svmqp.routes import programs, weak_directions
from svmqp.routes.through_cvxpy import SolveOptions

MOST_VARIABLES = 8
"""A report has a row for the gradient in each variable, up to this many."""
ZERO = "The optimum is zero, as far as float64 can tell. So the gap is not relative to it, and is held to {:.0e}."


class Primal:
    """The user's primal on the true features, and its `program` in the variables x′, where x = `centring`·x′."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.named = analysis, analysis.probe.stated()
        self.weights = self.named.columns(*analysis.score.weights)

    @cached_property
    def bias_column(self) -> int | None:
        """Where the score's one scalar is in x."""
        columns = self.named.columns(*self.analysis.score.offsets)
        return int(columns[0]) if len(columns) == 1 else None

    @cached_property
    def centring(self) -> Any:
        """Measure the bias at the mean of the points. It is only a change of variables, so it suits any primal."""
        program, b, w = self.named.program, self.bias_column, self.weights
        T = sp.eye_array(len(program.q), format="csc")
        if b is None or program.P[b, b] or not isinstance(self.analysis.setting.space, ExplicitSpace):
            return T
        column = program.A[:, [b]].toarray()[:, 0]
        mean = program.A[:, w].T @ column / (column @ column or 1.0)
        return T - sp.csc_array((mean, (np.full(len(w), b), w)), shape=T.shape)

    @cached_property
    def program(self) -> MatrixProgram:
        return self.named.program.substituted(self.centring)

    def solve(self, options: SolveOptions) -> CustomSolution:
        report_activity(f"primal, on all {self.analysis.posed.count:,} points")
        return self.certified(programs.solve(self.program, options, "primal"), options)

    def certified(self, solved: programs.Solved, options: SolveOptions) -> CustomSolution:
        """Turn an answer to the `program` into a solution, with its certificate."""
        optimality, stages = weak_directions.improved(solved, self.weights, self.named.program, options)
        x, extremes = self.at_midpoint(optimality, self.bias_column, self.weights, optimality.ok)
        optimality = replace(optimality, point=optimality.point._replace(x=x))
        values, alpha = self.named.values(self.centring @ x), self.alpha(optimality.point.z)
        ends = [self.named.values(self.centring @ end) for end in extremes]
        objective, violations = self.named.evaluate(values)
        miss = abs(self.named.sign * objective - optimality.value) / optimality.scale
        # Only the exact finish of a QP leaves a gradient with enough digits to be divided by so slight a curvature.
        hidden = 0.0 if self.program.cones else optimality.hidden_descent(self.weights)
        gap = float(np.max([optimality.gap, miss, hidden]))
        checks = [
            optimality.feasibility("primal feasibility"),
            *self._stationarity(optimality),
            optimality.signs("the primal's multipliers are ≥ 0"),
            optimality.slackness("complementary slackness"),
            check(GAP, gap, options.tol),
        ]
        answer = Findings(
            values,
            alpha=alpha,
            is_unique=bool(np.all(self.named.program.P.diagonal()[self.weights] > 0)),
            is_conic=bool(self.program.cones),
            objective_scale=optimality.scale,
            score_scale=optimality.row_scale,
        )
        solution = self.solution("primal", answer, ends, objective, checks, gap, stages, options.tol)
        share = accuracy(options.tol, answer.is_conic)
        allowed = min(largest(optimality.row_tolerance), constraint_tolerance(solution, share))
        solution.certificate.checks.insert(1, check("the primal's constraints, as written", violations, allowed))
        if optimality.rounding_of_zero / options.tol >= optimality.scale:
            solution.certificate.notes.append(ZERO.format(optimality.rounding_of_zero))
        return solution

    def at_midpoint(
        self, optimality: Optimality, bias: int | None, fixed: Array, is_optimal: bool
    ) -> tuple[Array, list[Array]]:
        """Move a bias that is not unique to the middle of its interval. Return x, and x at the interval's two ends."""
        x = optimality.point.x
        if not self.analysis.score.offsets:
            return x, [x, x]
        if bias is None or optimality.program.cones or not is_optimal:
            return x, []
        steps = programs.optimal_range(optimality, bias, fixed)
        if steps is None:
            return x, []
        if np.isfinite(steps).all():
            middle = replace(optimality, point=optimality.point._replace(x=x + (steps[0] + steps[1]) / 2))
            return middle.point.x if middle.ok else x, [x + step for step in steps]
        return x, [x + step for step in steps]

    def solution(
        self,
        side: str,
        answer: Findings,
        ends: list[Values],
        objective: float,
        checks: list[Check],
        gap: float,
        stages: dict[str, str],
        tol: float,
        of_primal: Values | None = None,
    ) -> CustomSolution:
        """Complete an answer with its function, and write its certificate. `of_primal` has the primal's variables."""
        analysis, setting = self.analysis, self.analysis.setting
        values: Any = answer.values if of_primal is None else of_primal
        report: Report = Report(setting.describe(), checks, gap, notes=list(setting.space.notes))
        form = analysis.losses.form if analysis.losses and analysis.has_plain_score else None
        setting = replace(setting, task=analysis.losses.task) if analysis.losses else setting
        solution = CustomSolution(side, setting, answer, objective, report, stages, form)
        setattr(report, side, solution)
        if values:
            function, own_scores = analysis.function(values, answer.alpha, is_expansion=side == "dual")
            points = setting.space.X[: analysis.posed.count]  # not the caller's, if those are a K that was repaired
            scores = function.at(setting.space, points)
            solution.answer = replace(answer, function=function, scores=scores, bias_interval=self._interval(ends))
            if analysis.has_stand_ins:
                stand_in_checks.extend(solution, analysis, self.named, values, own_scores, tol)
            elif not isinstance(setting.space, ExplicitSpace):
                allowed = score_tolerance(solution, accuracy(tol, answer.is_conic))
                checks.append(check(f"the kernel gives the {side}'s scores", np.abs(scores - own_scores), allowed))
            if self.is_as_probed and stand_in_checks.is_same_primal(checks):
                report.bounds = analysis.proved_bounds(values, answer.alpha, tol)
        if report.bounds:
            outside = max(report.bounds[0] - objective, objective - report.bounds[1], 0.0) / answer.objective_scale
            checks.append(check(f"the {side} objective is within the bounds", outside, tol))
        else:
            report.notes.append(EVIDENCE)
        return solution

    def _interval(self, ends: list[Values]) -> tuple[float, float] | None:
        origin = np.zeros((1, self.analysis.posed.scored.shape[1]))
        with np.errstate(all="ignore"):
            biases = [self.analysis.score(origin, values)[0] for values in ends]
        if not biases or np.ndim(biases[0]) or np.isnan(biases).any():
            return None
        return float(min(biases)), float(max(biases))

    @cached_property
    def is_as_probed(self) -> bool:
        """Whether the program on the true features is the one that was read on made-up ones."""
        return self.analysis.probe.agrees_with(self.named, self.analysis.posed.features)

    def alpha(self, z: Array) -> Array | None:
        """∂L/∂w = 0 says that c·w = −Σ (multiplier × factor × point), summed over the constraints."""
        rows = self.analysis.probe.rows
        if rows is None or not self.is_as_probed:
            return None
        return -(rows.of_scores.T @ z) / rows.curvature + 0.0

    def _stationarity(self, optimality: Optimality) -> list[Check]:
        names = [name for name, variable in self.named.variables.items() if variable.size][:MOST_VARIABLES]
        checks = [optimality.stationarity(f"∂L/∂{spell(name).text} = 0", self.named.columns(name)) for name in names]
        rest = np.delete(np.arange(len(self.program.q)), self.named.columns(*names))
        return [*checks, optimality.stationarity("∂L/∂(the losses' own variables) = 0", rest)] if len(rest) else checks
