// State the primal and the dual, and solve each by itself. A problem is {space, y, C}, and C = ∞ is the hard margin.

import { largest, zeros } from "./algebra.js";
import { atLeast, exactly, minimize } from "./qp.js";

const AT_BOUND = 1e-15; // the method stays inside the bounds, so a λ this close to one, relatively, is put on it

const squareOfZeros = (size) => Array.from({ length: size }, () => zeros(size));

/** Read what `minimize` found in a side's own terms. */
const answerOf = (found, read) => found && { ...read(found), polished: () => read(found.polished()) };

/** A guess at the size of a multiplier, from the statement alone. The method does best from a start that is large. */
function usualMultiplier({ space, C }) {
  return Number.isFinite(C) ? C : 1e3 / (largest(space.radii) || 1) ** 2;
}

/** minimize ½‖w‖² + C·Σs  subject to  yᵢ(wᵀφ(xᵢ) + b) ≥ 1 − sᵢ  and  s ≥ 0. The variables are (s, w, b). */
export function solvePrimal(problem) {
  const { space, y, C } = problem;
  const slacks = Number.isFinite(C) ? y.length : 0;
  const bias = slacks + space.features[0].length;
  const [P, q] = [squareOfZeros(bias + 1), zeros(bias + 1).fill(C, 0, slacks)];
  for (let j = slacks; j < bias; j++) P[j][j] = 1;

  const margins = space.features.map((phi, i) => {
    const score = [...phi.map((value, j) => [slacks + j, y[i] * value]), [bias, y[i]]];
    return atLeast(slacks ? [...score, [i, 1]] : score, 1);
  });
  const signs = Array.from({ length: slacks }, (_, i) => atLeast([[i, 1]], 0));

  const start = { surplus: 1, multiplier: usualMultiplier(problem) };
  return answerOf(minimize({ P, q, constraints: [...margins, ...signs] }, start), ({ x, z }) => ({
    u: space.fromFeatures([...x.slice(slacks, bias)]),
    b: x[bias],
    s: y.map((_, i) => (slacks ? x[i] : 0)),
    lam: [...z.slice(0, y.length)],
    mu: [...z.slice(y.length)],
  }));
}

/**
 * maximize 1ᵀλ − ½λᵀDiag(y)·K·Diag(y)λ  subject to  yᵀλ = 0  and  0 ≤ λ ≤ C, less the constraint named `without`.
 *
 * Forming K from explicit features would lose the small ones. There the quadratic is ½‖v‖², with v = Σ λᵢyᵢφ(xᵢ).
 */
export function solveDual(problem, without) {
  const { space, y, C } = problem;
  const n = y.length;
  const size = space.gram ? n : n + space.features[0].length;
  const [P, q] = [squareOfZeros(size), zeros(size).fill(-1, 0, n)];
  space.gram?.forEach((row, i) => P[i].set(row.map((k, j) => y[i] * k * y[j])));

  const constraints = without === "balance" ? [] : [exactly([...y.entries()], 0)];
  if (without !== "lower") constraints.push(...y.map((_, i) => atLeast([[i, 1]], 0)));
  if (without !== "upper" && Number.isFinite(C)) constraints.push(...y.map((_, i) => atLeast([[i, -1]], -C)));
  for (let v = n; v < size; v++) {
    P[v][v] = 1;
    constraints.push(exactly([...space.features.map((phi, i) => [i, y[i] * phi[v - n]]), [v, -1]], 0));
  }

  const start = { surplus: usualMultiplier(without === "upper" ? { space } : problem), multiplier: 1 };
  return answerOf(minimize({ P, q, constraints }, start), ({ x, z }) => {
    const near = AT_BOUND * largest(x.slice(0, n));
    const lam = [...x.slice(0, n)].map((value) => [0, C].find((bound) => Math.abs(value - bound) <= near) ?? value);
    // The multiplier of yᵀλ = 0 is the bias.
    return { lam, u: space.combine(lam.map((value, i) => y[i] * value)), b: without === "balance" ? 0 : -z[0] };
  });
}
