"""Take the rounding error out of the margins.

A large C magnifies it twice. X·Diag(y)·λ sums terms far larger than itself, so even the best float64 λ leaves the
margin points slightly off the margin, and the primal objective then charges C for each miss. The cure is the smallest
change to (w, b) that puts them back. λ does not change, and the certificate judges the result like any other answer.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.linalg

from svmqp.numerics.arrays import EPS, Array, largest
from svmqp.problem.problem import Candidate, Problem

MAX_MARGIN_POINTS = 3_000


def corrections(instance: Problem, answer: Candidate) -> Iterator[Candidate]:
    """Yield answers with the margin points on the margin, and then a few roundings to its cheaper side."""
    form = instance.form
    rises, falls = form.movable(answer.lam, 1e-13)
    tight = falls if form.shared_slack else rises & falls
    yield from _onto_margin(instance, answer, np.flatnonzero(tight), rises)
    # In a degenerate problem some points with λ = 0 or C lie on the margin too, and rounding pushes them across.
    crossed = form.violation(answer.lam, form.shortfall(answer.w.scores, answer.beta), 1e-13) > 0
    if np.any(crossed & ~tight):
        yield from _onto_margin(instance, answer, np.flatnonzero(tight | crossed), rises)


def _onto_margin(instance: Problem, answer: Candidate, free: Array, rises: Array) -> Iterator[Candidate]:
    form, space, lam = instance.form, instance.space, answer.lam
    points = np.unravel_index(free, lam.shape)[0]
    rows = np.unique(points)
    if not 0 < len(free) <= MAX_MARGIN_POINTS:
        return
    Z, lift, *_ = space.coordinates(rows)
    size = largest(Z) or 1.0
    A = form.A[:, free][(rows[:, None] * form.outputs + np.arange(form.outputs)).ravel()].toarray()
    effects = [
        np.einsum("ir,ikj->jrk", Z, A.reshape(len(rows), form.outputs, -1), optimize=True).reshape(len(free), -1)
    ]
    effects.append(size * form.E[:, free].T)
    if form.shared_slack:  # a point whose slack is in use only needs its tight margins to be equal
        effects.append(size * np.equal.outer(points, np.unique(points[~rises.ravel()[free]])))
    effect, split = np.hstack(effects), np.cumsum([part.shape[1] for part in effects])
    cheap_side = (form.ridge == 0) & (lam < form.upper / 100)

    for roundings in (0, 1, 4, 16):
        r = form.shortfall(answer.w.scores, answer.beta) - form.ridge * lam
        if form.shared_slack:
            r -= np.where(rises, 0.0, form.slack(r))
        noise = space.score_noise(answer.w.u)[points] + EPS * (largest(answer.beta) + np.abs(form.p).ravel()[free])
        wanted = r.ravel()[free] + roundings * noise * cheap_side.ravel()[free]
        change = scipy.linalg.lstsq(effect, wanted, cond=1e-14, lapack_driver="gelsy")[0]
        du = lift(change[: split[0]].reshape(-1, *answer.w.u.shape[1:]), np.zeros(answer.w.scores.shape))
        w, beta = instance.direction(answer.w.u + du), answer.beta + size * change[split[0] : split[1]]
        multiplier = None if answer.multiplier is None else answer.multiplier.copy()
        if form.shifts:  # each value of b was found about a centre, and keeps its score there
            moved = (w.scores - answer.w.scores).astype(float)
            beta[: form.biases] -= moved[rows].mean(axis=0)
            if multiplier is not None:
                multiplier[: form.biases] -= moved[space.origin].mean(axis=0)
        answer = replace(answer, w=w, beta=beta, slack=None, multiplier=multiplier)
        yield answer
