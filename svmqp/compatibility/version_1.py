"""Bring the fields of a pickle of version 1 up to date. Most classes need nothing, and are not mentioned here.

A problem is defined again from its labels and parameters, since version 1 kept only their rounded products.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.certificate.solution import Solution
from svmqp.estimators.base import Estimator
from svmqp.estimators.classifier import SVC
from svmqp.formulations import least_squares, multiclass, nu, one_class, soft_margin, squared_hinge, svr
from svmqp.formulations.base import Formulation
from svmqp.formulations.definition import Definition
from svmqp.formulations.statement import Draft, Statement
from svmqp.kernels.spaces import Space, Weights
from svmqp.numerics.ball import Ball
from svmqp.problem.problem import Candidate, Problem
from svmqp.problem.task import Binary, Multiclass, Regression
from svmqp.routes.path import Path
from svmqp.routes.sides import DualSide, PrimalSide


class Form:
    """Only holds the old fields."""


class Program:
    """Only holds the old fields."""


class Answer:
    """Only holds the old fields."""


class Direction:
    """Its scores came with no bound on their error."""

    def __new__(cls, u: Any, scores: Any) -> Any:
        middle = scores.astype(float)
        return Weights(u, Ball(middle, (scores - middle).astype(float), np.full(middle.shape, np.inf)))


class Instance:
    """It becomes a formulation as soon as it is loaded, so that all who shared it share one problem."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        kind, definition = _defined(old)
        self.formulation = kind.__new__(kind)
        self.formulation.problem = definition.on(old["sample"], old["weights"], old["space"])
        self.formulation.arguments = definition.arguments_at(old["space"].rows)


def upgraded(item: Any, old: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that `item` has today, given those that were pickled."""
    if isinstance(item, Space):
        return {name: value for name, value in old.items() if name not in ("Phi", "radii", "_centre")}
    if isinstance(item, Solution):
        problem = old["_instance"].formulation.problem
        kept = {name: old[name] for name in ("objective", "certificate", "stages", "_threshold")}
        return kept | {"problem": problem, "candidate": _candidate(old["_answer"], problem), "steps": 0}
    if isinstance(item, Formulation):
        replaced = ("_instance", "_sample", "_kernel", "_clip", "_bias", "_weights", "_rows", "_y", "_unit", "_data")
        kept = {name: value for name, value in old.items() if name not in (*replaced, "_state_primal", "_state_dual")}
        return kept | vars(old["_instance"].formulation)
    if isinstance(item, Statement):
        side = (PrimalSide if old["_side"] == "primal" else DualSide)(old["_instance"].formulation)
        draft = Draft(old["_original"].problem, old["_problem"], old["_constraints"]) if "_original" in old else None
        return {"_side": side, "_draft": draft, "_solution": old["_unwritten"]}
    if isinstance(item, Path):
        problem = old.pop("_instance").formulation.problem
        return old | {"_problem": problem}
    if isinstance(item, Estimator):
        added: dict[str, Any] = {"shrinking": True, "max_iter": -1}
        if isinstance(item, SVC):
            added |= {"probability": False, "random_state": None, "_calibrator": None}
        if "intercept_" in old:
            added["solutions_"] = []
        return old | added
    return old


def _candidate(answer: Any, problem: Problem) -> Candidate:
    """A regression's β now leaves out the offset of its targets."""
    old, offset = Candidate(**vars(answer)), problem.task.offset
    return replace(old, beta=old.beta - offset, multiplier=None if old.multiplier is None else old.multiplier - offset)


def _defined(old: dict[str, Any]) -> tuple[Any, Definition]:
    """Version 1 recorded which formulation it was only in its title."""
    title, y, classes, weights = old["notation"].title, old["y"], old["classes"], old["weights"]
    bias, parameters = bool(old["form"].biases), old["parameters"]
    match title:
        case "Soft-margin SVM" | "Hard-margin SVM":
            definition = soft_margin.define(Binary(y, classes), weights, bias, parameters["C"])
            return soft_margin.SVM, replace(definition, notation=old["notation"])  # a path prints a soft margin
        case "Squared-hinge SVM":
            definition = squared_hinge.define(Binary(y, classes), weights, bias, parameters["C"])
            return squared_hinge.SquaredHingeSVM, definition
        case "ν-SVM":
            return nu.NuSVM, nu.define(Binary(y, classes), weights, bias, parameters["ν"])
        case "One-class SVM":
            return one_class.OneClassSVM, one_class.define(weights, parameters["ν"])
        case "ε-SVR":
            task = Regression.centred(y, weights, bias, parameters["ε"])
            return svr.EpsilonSVR, svr.define(task, weights, bias, parameters["C"])
        case "Kernel least squares":
            task = Regression.centred(y, weights, bias)
            return least_squares.KernelLeastSquares, least_squares.define(task, weights, bias, parameters["C"])
    shared = old["form"].shared_slack
    return multiclass.MulticlassSVM, multiclass.define(Multiclass(y, classes), weights, bias, parameters["C"], shared)
