// Solve a convex quadratic program by an interior-point method. It knows nothing of SVMs.
//
//     minimize ½xᵀPx + qᵀx   subject to   aᵢᵀx ≥ boundᵢ  or  aᵢᵀx = boundᵢ
//
// Each inequality has a surplus t = aᵀx − bound and a multiplier z. Newton's method is applied to the optimality
// conditions Px + q = Σ zᵢaᵢ and tᵢzᵢ = 0, while t and z are kept positive. This is Mehrotra's predictor-corrector
// method ("On the implementation of a primal-dual interior point method", 1992).

import { dot, EPS, factorize, largest, subtract, sum, zeros } from "./algebra.js";

const MOST_STEPS = 150;
const TO_BOUNDARY = 0.99; // the share of the way to t = 0 or z = 0 that a step may go
const EXACT = 1e-20; // a relative gap at which to stop; x can be as far off as its square root
const NOISE = 1e-14; // a relative residual that is only rounding
const SOLVED = 1e-9; // an error at which the answer is worth checking
const PATIENCE = 5; // steps without progress before a solved problem is left
const POLISH_STEPS = 3; // one to solve the equations, and two to remove its rounding and its give
const GIVE = 1e-12; // how far, relatively, an equation may yield in one of those steps

/** A constraint. Its `terms` are the nonzero entries of a, each as [index, value]. */
export const atLeast = (terms, bound) => ({ terms, bound, equality: false });
export const exactly = (terms, bound) => ({ terms, bound, equality: true });

const onOneVariable = ({ terms, equality }) => terms.length === 1 && !equality;

/** How far a point is from meeting each equation, beside the size of that equation's terms. */
function residualsAt({ P, q, constraints }, { x, t, z }) {
  const [gradient, gradientSize] = [Float64Array.from(q), Float64Array.from(q, Math.abs)];
  const [miss, missSize] = [zeros(t.length), zeros(t.length)];
  P.forEach((row, j) => {
    gradient[j] += dot(row, x);
    for (let k = 0; k < x.length; k++) gradientSize[j] += Math.abs(row[k] * x[k]);
  });
  constraints.forEach(({ terms, bound }, i) => {
    [miss[i], missSize[i]] = [-bound - t[i], Math.abs(bound) + t[i]];
    for (const [j, a] of terms) {
      miss[i] += a * x[j];
      missSize[i] += Math.abs(a * x[j]);
      gradient[j] -= a * z[i];
      gradientSize[j] += Math.abs(a * z[i]);
    }
  });
  return { gradient, gradientSize, miss, missSize };
}

/** The larger of the relative duality gap and the relative residuals. */
function errorAt({ P, q }, { x, t, z }, { gradient, gradientSize, miss, missSize }) {
  const objective = sum(P.map((row, j) => x[j] * (dot(row, x) / 2 + q[j])));
  const residual = Math.max(largest(gradient) / largest(gradientSize), largest(miss) / (largest(missSize) || 1));
  return Math.max(dot(t, z) / Math.abs(objective), residual > NOISE ? residual : 0);
}

/**
 * Return a function that gives Newton's step for a wanted change in each product tᵢzᵢ.
 *
 * A bound on one variable is folded into the diagonal, and every other constraint gets a row. The diagonal also gets
 * the rounding of its own equation, which keeps the step finite where the answer is not unique. `give` does the same
 * for equalities that repeat each other.
 */
function newton({ P, constraints }, { x, t, z }, { gradient, gradientSize, miss, missSize }, give = 0) {
  let size = x.length;
  const places = constraints.map((constraint) => (onOneVariable(constraint) ? null : size++));
  const M = Array.from({ length: size }, () => zeros(size));
  const reach = largest(x) || largest(t) || 1;
  P.forEach((row, j) => {
    M[j].set(row);
    M[j][j] += (EPS * gradientSize[j]) / reach;
  });
  constraints.forEach(({ terms, equality }, i) => {
    const row = places[i];
    for (const [j, a] of terms) {
      if (row === null) M[j][j] += (a * a * z[i]) / t[i];
      else [M[row][j], M[j][row]] = [a, -a];
    }
    if (row !== null) M[row][row] = equality ? give * missSize[i] : (t[i] + EPS * missSize[i]) / z[i];
  });
  const solve = factorize(M);

  return (change) => {
    const rhs = zeros(size);
    rhs.set(gradient.map((value) => -value));
    constraints.forEach(({ terms: [[j, a]], equality }, i) => {
      if (places[i] === null) rhs[j] += (a * (change[i] - z[i] * miss[i])) / t[i];
      else rhs[places[i]] = (equality ? 0 : change[i] / z[i]) - miss[i];
    });
    const solution = solve(rhs);
    const step = { x: solution.slice(0, x.length), t: zeros(t.length), z: zeros(t.length) };
    constraints.forEach(({ terms: [[j, a]], equality }, i) => {
      if (places[i] === null) {
        step.t[i] = a * step.x[j] + miss[i];
        step.z[i] = (change[i] - z[i] * step.t[i]) / t[i];
      } else {
        step.z[i] = solution[places[i]];
        step.t[i] = equality ? 0 : (change[i] - t[i] * step.z[i]) / z[i];
      }
    });
    return step;
  };
}

/** Take as much of a step as keeps the surplus and the multiplier of every inequality positive. */
function advance({ constraints }, point, step) {
  let length = 1;
  constraints.forEach(({ equality }, i) => {
    for (const part of equality ? [] : ["t", "z"]) {
      if (step[part][i] < 0) length = Math.min(length, (-TO_BOUNDARY * point[part][i]) / step[part][i]);
    }
  });
  const moved = (part) => point[part].map((value, i) => value + length * step[part][i]);
  return { x: moved("x"), t: moved("t"), z: moved("z") };
}

/**
 * Where a constraint has both t = 0 and z = 0, the method finds only half the digits of x. So make an equation of each
 * constraint whose t is falling faster than its z, leave out the others, and solve that linear system.
 */
function polish(program, point) {
  const trend = newton(program, point, residualsAt(program, point))(point.t.map((t, i) => -t * point.z[i]));
  const holds = (i) => program.constraints[i].equality || trend.t[i] / point.t[i] < trend.z[i] / point.z[i];
  const held = [...program.constraints.keys()].filter(holds);
  const equations = { ...program, constraints: held.map((i) => ({ ...program.constraints[i], equality: true })) };
  const exact = { x: point.x.slice(), t: zeros(held.length), z: Float64Array.from(held, (i) => point.z[i]) };
  for (let count = 0; count < POLISH_STEPS; count++) {
    const step = newton(equations, exact, residualsAt(equations, exact), GIVE / (largest(exact.z) || 1))(exact.t);
    for (const part of ["x", "z"]) subtract(exact[part], -1, step[part]);
  }
  const z = zeros(point.z.length);
  held.forEach((i, k) => (z[i] = program.constraints[i].equality ? exact.z[k] : Math.max(exact.z[k], 0)));
  return { x: exact.x, z };
}

/** Return the best point found, as {x, z}, or null if none is worth checking. `polished()` gives a second answer. */
export function minimize(program, { surplus, multiplier }) {
  const start = (value) => Float64Array.from(program.constraints, ({ equality }) => (equality ? 0 : value));
  const inequalities = sum(start(1));
  let point = { x: zeros(program.q.length), t: start(surplus), z: start(multiplier) };
  let best = { ...point, error: Infinity, count: 0 };

  for (let count = 0; count < MOST_STEPS && point.x.every(Number.isFinite); count++) {
    const residuals = residualsAt(program, point);
    const error = errorAt(program, point, residuals);
    if (error < best.error) best = { ...point, error, count };
    if (error <= EXACT || (best.error <= SOLVED && count >= best.count + PATIENCE)) break;

    // Aim at t·z = 0 to see how far that gets. Then aim at a mean to match, and allow for the step's own product.
    const { t, z } = point;
    const stepFor = newton(program, point, residuals);
    const trial = stepFor(t.map((_, i) => -t[i] * z[i]));
    const reached = advance(program, point, trial);
    const mean = ((dot(reached.t, reached.z) / dot(t, z)) ** 3 * dot(t, z)) / inequalities;
    point = advance(program, point, stepFor(t.map((_, i) => mean - t[i] * z[i] - trial.t[i] * trial.z[i])));
  }
  return best.error <= SOLVED ? { x: best.x, z: best.z, polished: () => polish(program, best) } : null;
}
