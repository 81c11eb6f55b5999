"""What every formulation shares. A subclass supplies its `StandardForm`, its `Notation` and its two statements."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from svmqp.certificate.report import Report
from svmqp.certificate.solution import DualSolution, PrimalSolution
from svmqp.crosscheck import cross_check
from svmqp.display.notation import Notation
from svmqp.errors import DataError
from svmqp.formulations.statement import Statement
from svmqp.inputs.parameters import as_flag, as_positive, as_tolerance, as_weights
from svmqp.inputs.points import as_sample
from svmqp.kernels import Kernel, Linear
from svmqp.kernels.spaces import Clipping, feature_space
from svmqp.numerics.arrays import Array, Points
from svmqp.problem.problem import Problem
from svmqp.problem.standard_form import StandardForm
from svmqp.program import Program
from svmqp.routes.through_cvxpy import size_problem

Indefinite: TypeAlias = Literal["raise", "clip"]


class Formulation:
    """A learning problem with a primal and a kernelized dual. It copies its data, and never changes afterwards."""

    def __init__(self, X: Any, kernel: Kernel | None, sample_weight: Any, bias: bool, indefinite: Indefinite) -> None:
        kernel = Linear() if kernel is None else kernel
        if not isinstance(kernel, Kernel):
            raise DataError(
                f"kernel must be one of svmqp.kernels, such as kernels.RBF(gamma=0.5) or kernels.Custom(function), "
                f"but is {kernel!r}." + " Call it, with parentheses." * isinstance(kernel, type)
            )
        if indefinite not in ("raise", "clip"):
            raise DataError(f"indefinite must be 'raise' or 'clip', but is {indefinite!r}.")
        self._sample = as_sample(X, kernel.kind)
        kernel.check_domain(self._sample.values, "X")
        self._kernel, self._clip, self._bias = kernel, indefinite == "clip", as_flag(bias, "bias")
        self._weights = as_weights(sample_weight, self._sample)
        self._rows = np.flatnonzero(self._weights)

    def _pose(
        self,
        form: StandardForm,
        notation: Notation,
        parameters: dict[str, float],
        y: Array | None,
        classes: Array | None,
    ) -> None:
        """Fix the problem that certificates judge."""
        X = self._sample.values
        space = feature_space(self._kernel.fitted(X, self._weights), X, self._rows, form.shifts, self._clip)
        notation = notation if self._bias else notation.without_bias()
        self._instance = Problem(self._sample, space, form, notation, parameters, y, classes, self._weights)
        if not size_problem(self._instance):
            space.require_mercer()

    def _states(self, primal: Callable[..., Program], dual: Callable[..., Program], **data: Any) -> None:
        """Fix the two statements and their data. Points of zero weight are left out of each array."""
        self._data = {name: value[self._rows] if np.ndim(value) else value for name, value in data.items()}
        self._state_primal, self._state_dual = partial(primal, **self._data), partial(dual, **self._data)

    @property
    def X(self) -> Points:
        """The training points, one per row, as a read-only copy."""
        return self._sample.values

    @property
    def classes(self) -> Array | None:
        """The labels in sort order, or None for a regression. Of two, the second is +1."""
        return None if self._instance.classes is None else self._instance.classes.copy()

    @property
    def feature_names(self) -> list[str] | None:
        """The column names, if X was a data frame."""
        return self._sample.feature_names and list(self._sample.feature_names)

    @property
    def kernel(self) -> Kernel:
        """The kernel, with a ``gamma="scale"`` replaced by its value."""
        return self._instance.space.kernel

    @property
    def clipping(self) -> Clipping | None:
        """How much ``indefinite="clip"`` changed the Gram matrix, or None if it did not."""
        return self._instance.space.clipping

    def primal(self) -> Statement[PrimalSolution]:
        """State the primal, in an explicit Φ where that is small, and otherwise in a factor of K = FFᵀ.

        Raises
        ------
        TooLargeError
            If the problem is past the limits of the CVXPY route.
        """
        return Statement("primal", self._instance, self._state_primal)

    def dual(self) -> Statement[DualSolution]:
        """State the kernelized dual.

        Raises
        ------
        TooLargeError
            If the problem is past the limits of the CVXPY route.
        """
        return Statement("dual", self._instance, self._state_dual)

    def cross_check(
        self, solver: str = "OSQP", tol: float = 1e-8, refine: bool = True, **solver_options: Any
    ) -> Report:
        """Solve the primal and the dual independently, and check them against each other.

        The arguments are those of `Statement.solve`.

        Returns
        -------
        Report
            Its `primal` and `dual` are the two solutions.
        """
        primal = self.primal().solve(solver, tol, refine, **solver_options)
        dual = self.dual().solve(solver, tol, refine, **solver_options)
        return cross_check(primal, dual, tol)

    def __repr__(self) -> str:
        return f"<{self._instance.describe()}>"


class BoxFormulation(Formulation):
    """A formulation whose dual has only bounds and one sum, so that a working-set method solves it at any size."""

    def solve(
        self,
        tol: float = 1e-8,
        *,
        time_limit: float | None = None,
        cache_size: float = 1024,
        progress: bool | None = None,
    ) -> DualSolution:
        """Solve the dual by the fastest route, which never forms a large Gram matrix, and certify it over all points.

        Parameters
        ----------
        tol : float, default 1e-8
            The relative duality gap (P − D)/P to certify.
        time_limit : float, optional
            Stop after about this many seconds, and return the best answer so far with its true gap. The certificate's
            one pass over the data comes on top.
        cache_size : float, default 1024
            The most memory, in MiB, to keep kernel values in.
        progress : bool, optional
            Whether to show a progress bar. By default one appears after two seconds, in a terminal or a notebook.

        Returns
        -------
        DualSolution

        Raises
        ------
        NotSeparableError
            If C = ∞ and the classes overlap.

        Warns
        -----
        UncertifiedWarning
            If the answer misses its tolerance. Then ``certificate.ok`` is False.
        """
        tol, memory = as_tolerance(tol), as_positive(cache_size, "cache_size") * 2**20
        time_limit = None if time_limit is None else as_positive(time_limit, "time_limit", infinite=True)
        from svmqp.routes import large_scale  # numba takes a while to import

        return cast(DualSolution, large_scale.solve(self._instance, tol, time_limit, memory, progress))
