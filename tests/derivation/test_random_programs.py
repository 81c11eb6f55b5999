"""Property test: QPs of random structure have a derived dual with the same optimum, on data that derive never saw."""

import cvxpy as cp
import numpy as np
import pytest

from svmqp.derivation import derive

PARAMS = {"A": (-1, 1, "m", "d"), "h": (0.5, 2, "m"), "q": (-2, 2, "d"), "c": (0.5, 2, "n"), "tau": (0.1, 0.9)}


def random_primal(seed):
    """Every constraint holds at zero, and a regularizer bounds each variable, so there is always an optimum."""

    def primal(X, y, C, A, h, q, c, tau, n, d):
        rng = np.random.default_rng(seed)

        def some(options, fewest, most):
            return [options[i] for i in rng.choice(len(options), rng.integers(fewest, most + 1), replace=False)]

        w, b, u = cp.Variable(d), cp.Variable(), cp.Variable(n)
        (r,) = some(
            [1 - cp.multiply(y, X @ w + b), y - X @ w - u, c + X @ w - b, cp.multiply(y, u) - X @ w + tau], 1, 1
        )
        regularizers = [
            cp.sum_squares(w) + b**2 + cp.sum_squares(u),
            cp.quad_form(w, A.T @ A + tau * np.eye(d)) + cp.abs(b) + c @ cp.square(u),
            cp.sum_squares(w - q) + (b - 1) ** 2 + cp.norm1(u),
            cp.quad_form(cp.hstack([w, u]), np.block([[X.T @ X + np.eye(d), X.T], [X, 2 * np.eye(n)]])) + b**2,
        ]
        losses = [cp.sum(cp.pos(r)), c @ cp.abs(r), cp.sum_squares(r), cp.sum_squares(cp.pos(r)), cp.max(r)]
        losses += [cp.norm_inf(r), cp.sum(cp.maximum(r, (tau - 1) * r)), q @ w, cp.sum(cp.huber(r)), cp.norm1(A @ w)]
        limits = [A @ w <= h, w >= 0, u >= -tau, cp.sum(u) == b, q @ w == 0, cp.abs(b) <= tau, cp.norm1(w) <= C]
        limits += [u == X @ w, cp.multiply(y, u) <= c, cp.sum(cp.pos(u)) <= 1]
        weights = [1, C, C / n, tau / 3, 1 + tau, 0.37]
        value = sum(term * some(weights, 1, 1)[0] for term in some(regularizers, 1, 1) + some(losses, 1, 3))
        return cp.Problem(cp.Minimize(value + tau), some(limits, 0, 3))

    return primal


@pytest.mark.parametrize("seed", range(8))
def test_strong_duality_holds(seed):
    primal = random_primal(seed)
    derivation = derive(primal, PARAMS)
    rng = np.random.default_rng(seed)
    n, d, m = rng.integers(3, 15), rng.integers(1, 6), rng.integers(1, 6)
    data = {"X": rng.normal(size=(n, d)), "y": rng.choice([-1.0, 1.0], n), "C": rng.uniform(0.1, 5), "n": n, "d": d}
    data |= {"A": rng.uniform(-1, 1, (m, d)), "h": rng.uniform(0.5, 2, m), "q": rng.uniform(-2, 2, d)}
    data |= {"c": rng.uniform(0.5, 2, n), "tau": rng.uniform(0.1, 0.9)}
    accurately = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
    optimum = primal(**data).solve(**accurately)
    assert np.isfinite(optimum)
    assert derivation.dual(**data).solve(**accurately) == pytest.approx(optimum, rel=1e-7)
