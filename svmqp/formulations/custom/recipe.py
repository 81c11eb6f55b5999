"""What was handed to `formulate`, with the derivation that is made from it once."""

import inspect
import pickle
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np

from svmqp.derivation import Derivation, NotDerivableError, derive
from svmqp.derivation.parsing.calling import build, quietly
from svmqp.derivation.parsing.inputs import USUAL, Data, ProblemFunction, arguments
from svmqp.errors import DataError

TASKS = ("classification", "multiclass", "regression", "novelty")
POINTS = ("X", "Phi")
SUPPLIED = (*POINTS, "K", "n", "d")
"""The arguments that a model fills in by itself."""
BLOCK = re.compile(r"X(_\w+|\d)")
"""The name of one block of features, in a primal that takes no X."""
LABELS = ("y", "t", "labels", "targets")
"""What a primal may call its labels. A name other than y counts only as the second argument."""
AROUND_DEFAULT = 10
"""An argument with a positive default is derived for values from this many times less to this many times more."""
THREE_CLASSES, REAL_TARGETS = {0, 1, 2}, (-3, 3)
TRIAL_SHAPE = (9, 4)
RESTORED_RECIPES = 32
"""A process keeps this many unpickled recipes, so that the workers of a grid search derive each only once."""


class Recipe:
    """A primal with its options. Its pickle holds the functions themselves, so a notebook's or a lambda's loads."""

    def __init__(
        self,
        primal: ProblemFunction,
        dual: ProblemFunction | None,
        params: Mapping[str, Any] | None,
        score: Callable[..., Any] | None,
        task: str | None,
    ) -> None:
        if task not in (None, *TASKS):
            raise DataError(f"task must be one of {', '.join(map(repr, TASKS))}, but is {task!r}.")
        if not isinstance(params, Mapping | None):
            raise DataError(f'params must be a dict such as {{"tau": (0, 1)}}, not {params!r}.')
        if score is not None and not callable(score):
            raise DataError(f"score must be a function, such as lambda X, w, b: X @ w + b, but is {score!r}.")
        self.primal, self.dual, self.params, self.score, self.task = primal, dual, dict(params or {}), score, task
        self.asked = {argument.name: argument for argument in arguments(primal)}
        self.name = getattr(primal.func if isinstance(primal, partial) else primal, "__name__", "primal")
        self._derivations: dict[bytes, Derivation | Exception] = {}

        if not self.blocks and not any(name in self.asked for name in (*POINTS, "K")):
            raise DataError(
                f"{self.name} must ask for its points as X or Phi, or for their Gram matrix as K, since a new point "
                "has to be scored. If it takes them in parts, cut those from X inside it, as in A = X[y > 0]."
            )
        if task and (task == "novelty") != (self.labels is None):
            takes = "takes no y" if self.labels is None else f"takes {self.labels}"
            raise DataError(f"task={task!r} does not fit {self.name}, which {takes}. Only novelty has no labels.")
        for argument in arguments(dual) if dual is not None else []:
            if argument.default is argument.empty and argument.name not in (*SUPPLIED, "y", *self.asked, *self.grams):
                raise DataError(f"The dual asks for {argument.name!r}, which is not an argument of {self.name}.")

    @property
    def takes_gram(self) -> bool:
        """Whether the primal is written in terms of K. Then an X beside it holds the caller's own points."""
        return "K" in self.asked

    @cached_property
    def blocks(self) -> list[str]:
        """The arguments that each take some of the features of every point, in place of X."""
        takes_whole = any(name in self.asked for name in (*POINTS, "K"))
        return [] if takes_whole else [name for name in self.asked if BLOCK.fullmatch(name)]

    @property
    def grams(self) -> dict[str, str]:
        """Each block, by the name under which a dual can ask for its Gram matrix."""
        return {"K" + name[1:]: name for name in self.blocks}

    @cached_property
    def labels(self) -> str | None:
        """The name of the argument that takes y."""
        second = [*self.asked, None, None][1]
        return "y" if "y" in self.asked else second if second in LABELS else None

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The arguments that the caller gives by name."""
        supplied = (*SUPPLIED, *self.blocks, self.labels)
        return {name: argument for name, argument in self.asked.items() if name not in supplied}

    @cached_property
    def further_points(self) -> list[str]:
        """The parameters that are declared as points with the features of X, such as a Universum."""
        declared = {name: spec for name, spec in self.params.items() if isinstance(spec, tuple | list)}
        sizes = {name: [part for part in spec if isinstance(part, str)] for name, spec in declared.items()}
        return [name for name in self.parameters if sizes.get(name, [])[1:] == ["d"]]

    @cached_property
    def task_name(self) -> str | None:
        """The task, if it is known without data: as it was given, or from how the derivation read the labels."""
        if self.task or self.labels is None:
            return self.task or "novelty"
        derivation = self.derivation({})
        choices = derivation.primal_dual_map.choices(self.labels) if derivation else None
        if choices is not None and len(choices) <= 2:
            return "classification" if choices else "regression"
        return "multiclass" if self._scores_each_class() else "regression" if choices else None

    def _scores_each_class(self) -> bool:
        """Whether the primal, given three classes, has a variable with an entry for each feature and each class."""
        n, d = TRIAL_SHAPE
        X = np.random.default_rng(0).normal(size=TRIAL_SHAPE)
        trial: Data = {name: 1.0 for name, argument in self.parameters.items() if argument.default is argument.empty}
        trial |= {"sample_weight": np.ones(n), "X": X, "Phi": X, "n": n, "d": d}
        try:
            with quietly():
                built = build(self.primal, trial | {str(self.labels): np.arange(n) % len(THREE_CLASSES)})
        except DataError:
            return False
        return any(sorted(variable.shape) == [len(THREE_CLASSES), d] for variable in built.problem.variables())

    def derivation(self, given: Data) -> Derivation | None:
        """Return the derivation that holds for some parameters, or None if there is none and a dual was given.

        There is one for all the values of a number. A flag that leaves its default, such as bias=False, has its own.
        """
        found = self._derived({})
        if isinstance(found, Derivation):
            constant = [name for name in given if found.primal_dual_map.choices(name) is None]
            changed = [name for name in constant if not _same(given[name], self.asked[name].default)]
            found = self._derived({name: given[name] for name in changed})
        if isinstance(found, Exception) and self.dual is None:
            raise found
        return None if isinstance(found, Exception) else found

    def default_derivation(self) -> Derivation:
        """Return the derivation with every flag at its default, or raise the reason why there is none."""
        found = self._derived({})
        if isinstance(found, Exception):
            raise found
        return found

    def _derived(self, fixed: Data) -> Derivation | Exception:
        key = pickle.dumps(fixed)
        if key not in self._derivations:
            self._derivations[key] = self._derive(partial(self.primal, **fixed) if fixed else self.primal)
        return self._derivations[key]

    def _derive(self, primal: ProblemFunction) -> Derivation | Exception:
        """Try with the defaults as parameters and without, and then with y as classes if ±1 makes the primal fail."""
        labels = {"multiclass": THREE_CLASSES, "regression": REAL_TARGETS, "classification": {-1, 1}}.get(
            self.task or ""
        )
        params = ({"y": labels} if labels and self.labels == "y" else {}) | self.params
        if ranges := {name: spec for name, spec in self._ranges_of_defaults(primal).items() if name not in params}:
            with suppress(NotDerivableError, DataError):
                return derive(primal, ranges | params)
        try:
            return derive(primal, params)
        except NotDerivableError as error:
            return error
        except DataError as error:
            if self.labels == "y" and "y" not in params:
                with suppress(NotDerivableError, DataError):
                    return derive(primal, params | {"y": THREE_CLASSES})
            return error

    def _ranges_of_defaults(self, primal: ProblemFunction) -> dict[str, tuple[float, float]]:
        usual = {item.name: (item.low, item.high) for item in USUAL}
        fixed = primal.keywords if isinstance(primal, partial) else {}
        defaults = {name: argument.default for name, argument in self.parameters.items() if name not in (*fixed, "C")}
        return {
            name: usual.get(name, (value / AROUND_DEFAULT, value * AROUND_DEFAULT))
            for name, value in defaults.items()
            if isinstance(value, float) and value > 0
        }

    @cached_property
    def _pickled(self) -> bytes:
        return bytes(cloudpickle.dumps((self.primal, self.dual, self.params, self.score, self.task)))

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (self._pickled,)

    def __deepcopy__(self, memo: Any) -> "Recipe":
        return self


@lru_cache(RESTORED_RECIPES)
def restored(pickled: bytes) -> Recipe:
    """Load a recipe. Pickles name this function, so it must stay here."""
    return Recipe(*pickle.loads(pickled))


def _same(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, int | float | str) and value == default)
