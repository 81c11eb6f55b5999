"""Enclose a problem's optimum, by an active-set method in hundreds of bits that shares no code with svmqp.

The method solves a nearby dual that has only bounds and is strictly convex: it adds a tiny ridge, and replaces the
equalities by a huge penalty. Nothing rests on that being close, or on the start. The two ends of the enclosure are
the true primal and dual objectives at the points that it finds.
"""

import numpy as np
from flint import arb, arb_mat, ctx, fmpq

from benchmarks.sweep_kernels import balls, product
from benchmarks.sweep_program import INFINITY, Program

STEPS_PER_MULTIPLIER = 20
"""A guard against cycling. Stopping early can only widen the enclosure."""
AT_CAP = 1 - 1e-12
"""A starting λ this near its cap is put on it."""

middles = np.frompyfunc(arb.mid, 1, 1)


class PenalizedDual:
    """min −D(λ) + (ridge/2)·‖λ‖² + (penalty/2)·‖Eλ − e‖²  s.t. 0 ≤ λ ≤ cap."""

    def __init__(self, program: Program):
        self.program, m = program, len(program.point)
        size = max(middles(program.K.diagonal()))
        size = size if size > 0 else arb(1)
        self.tiny = fmpq(1, 2 ** (ctx.prec // 4))
        self.penalty = (max(size, arb(1)) * 2 ** (ctx.prec * 3 // 8)).mid()
        self.ridge = 1 / balls(program.cost) if program.squared else np.full(m, min(size, arb(1)) * self.tiny)
        self.cap = middles(balls(program.cost)) if program.capped and not program.shared else np.full(m, INFINITY)
        self.E, self.e = program.E, list(program.e)
        if program.shared:  # the λ against a point's own class takes up what the others leave of c
            points, first = np.unique(program.point, return_index=True)
            self.E = np.vstack([self.E, program.point == points[:, None]])
            self.e += list(program.cost[first])

    def start(self, guess):
        """Return a λ within the bounds, from floats."""
        lam, cost = balls(guess), middles(balls(self.program.cost))
        if self.program.shared:
            own = ~self.program.a.any(axis=1)
            used = np.where(own, arb(0), lam).reshape(own.sum(), -1).sum(axis=1)
            lam[own] = np.where(used < cost[own] * AT_CAP, middles(cost[own] - used), arb(0))
            return lam
        return np.where(lam > cost * AT_CAP, self.cap, lam) if self.program.capped else lam

    def offsets(self, lam):
        """Return the multipliers of the equalities. The first ones are the primal's β."""
        sums = (sum(lam[row > 0]) - sum(lam[row < 0]) for row in self.E)
        return [(self.penalty * (total - arb(e))).mid() for total, e in zip(sums, self.e, strict=True)]

    def gradient(self, lam):
        program, offsets = self.program, self.offsets(lam)
        scores = product(program.K, program.coefficients(lam))
        gradient = self.ridge * lam - program.shortfalls(scores, offsets[: len(program.E)])
        if program.shared:
            gradient += np.repeat(offsets[len(program.E) :], program.a.shape[1])
        return middles(gradient)

    def hessian(self):
        program = self.program
        H = program.K[np.ix_(program.point, program.point)] * (program.a @ program.a.T)
        overlap = self.E.T @ self.E
        for count in np.unique(overlap[overlap != 0]):
            H[overlap == count] += self.penalty * int(count)
        H[np.diag_indices(len(H))] += self.ridge
        return H

    def minimize(self, lam):
        """Step to the minimum over the free multipliers, or to the first bound on the way. Then free the worst one."""
        H, free, gradient = self.hessian(), (lam > 0) & (lam < self.cap), self.gradient(lam)
        for _ in range(STEPS_PER_MULTIPLIER * len(lam)):
            F, blocked = np.flatnonzero(free), None
            if len(F):
                system, right = arb_mat(H[np.ix_(F, F)].tolist()), arb_mat(len(F), 1, list(-gradient[F]))
                try:
                    step, length = np.array(system.solve(right, algorithm="approx").entries()), arb(1)
                except ZeroDivisionError:  # singular in this many bits, so the judge will ask for more
                    break
                for j, change in zip(F, step, strict=True):
                    bound = self.cap[j] if change > 0 else arb(0)
                    if change != 0 and bound.is_finite() and (reach := ((bound - lam[j]) / change).mid()) < length:
                        length, blocked = reach, (j, bound)
                lam[F] = middles(lam[F] + step * length)
                if blocked:
                    j, bound = blocked
                    lam[j], free[j] = bound, False
                    gradient = middles(gradient * (1 - length))  # true of the free ones, and only they are read
                    continue
            gradient = self.gradient(lam)
            pull = np.where(free, arb(0), np.where(lam > 0, gradient, -gradient))
            rounding = self.penalty * sum(lam) / 2 ** (ctx.prec * 15 // 16)
            if not pull.max() > rounding:
                break
            free[pull.argmax()] = True
        return lam


def enclose(program: Program, guess) -> tuple[arb, arb, np.ndarray]:
    """Return a lower and an upper bound on the optimum, and the multipliers as floats, for a next `guess`."""
    dual = PenalizedDual(program)
    lam = dual.minimize(dual.start(guess))
    alpha = program.coefficients(lam)
    scores = product(program.K, alpha)
    upper = program.primal_value(scores, (alpha * scores).sum(), dual.offsets(lam)[: len(program.E)])
    negligible = arb(dual.tiny**16)  # a kernel value such as exp(−10²⁴) has no fraction that fits in memory
    exact = np.array([x.fmpq() if x > negligible else fmpq(0) for x in lam])
    lower = program.dual_value(exact * (1 - dual.tiny))  # shrinking leaves room under the caps for the repair
    return lower.lower(), upper.upper(), lam.astype(float)
