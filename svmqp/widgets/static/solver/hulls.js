// Decide whether a hard margin exists. It does not exactly when the convex hulls of the two classes meet.

import { dot, largest, project, zeros } from "./algebra.js";

const FEATURE_RESOLUTION = 1e-12; // hulls closer than this are taken to meet
const FACTOR_RESOLUTION = 1e-8; // features from a factor of K have only half the digits
const INDEPENDENT = 1e-14; // a vector with less than this share outside a span is in that span
const NEGLIGIBLE_SHARE = 1e-12; // a point with less weight in the meeting point is not named

const resolutionOf = (space) => (space.gram ? FACTOR_RESOLUTION : FEATURE_RESOLUTION);

/** Each point as yᵢ(φ(xᵢ), 1). Explicit features are brought to one size, which cannot change what is separable. */
function signedPoints({ space, y }, withBias) {
  const sizes = space.features[0].map((_, j) => largest(space.gram ? space.radii : space.features.map((phi) => phi[j])));
  return space.features.map((phi, i) => [...phi.map((v, j) => (y[i] * v) / (sizes[j] || 1)), withBias ? y[i] : 0]);
}

/** An orthonormal basis for the span of some vectors, which grows by Gram and Schmidt's method. */
class Span {
  axes = [];
  coordinates = [];

  add(vector) {
    const { along, rest, distance } = project(vector, this.axes);
    if (!(distance > INDEPENDENT * Math.hypot(...vector))) return false;
    this.axes.push(rest.map((value) => value / distance));
    this.coordinates.push([...along, distance]);
    return true;
  }

  /** The weights with which the vectors come closest to `target`. */
  weights(target) {
    const weights = project(target, this.axes).along;
    for (let k = weights.length - 1; k >= 0; k--) {
      weights[k] /= this.coordinates[k][k];
      for (let j = 0; j < k; j++) weights[j] -= weights[k] * this.coordinates[k][j];
    }
    return weights;
  }
}

/** The λ ≥ 0 that brings Σ λᵢvᵢ closest to `target` (Lawson and Hanson, "Solving Least Squares Problems", 1974). */
function nonnegativeFit(vectors, target, enough) {
  const [lam, span] = [zeros(vectors.length), new Span()];
  let chosen = [];
  for (let round = 0; round < 10 * vectors.length; round++) {
    const { rest, distance } = project(target, span.axes);
    const gains = vectors.map((vector, i) => (chosen.includes(i) ? 0 : dot(vector, rest)));
    const next = gains.indexOf(Math.max(...gains));
    if (distance <= enough || !(gains[next] > 0) || !span.add(vectors[next])) break;
    chosen.push(next);
    for (;;) {
      // Move towards the best weights for the chosen vectors, and let go of the first whose weight reaches 0.
      const best = span.weights(target);
      const shares = chosen.map((i, k) => (best[k] < 0 ? lam[i] / (lam[i] - best[k]) : 1));
      const share = Math.min(1, ...shares);
      chosen.forEach((i, k) => (lam[i] += share * (best[k] - lam[i])));
      if (!(share < 1)) break;
      const first = shares.indexOf(share);
      const [leaving, ...later] = chosen.splice(first);
      lam[leaving] = 0;
      span.axes.length = span.coordinates.length = first;
      chosen = [...chosen, ...later.filter((i) => span.add(vectors[i]))];
    }
  }
  return lam.map((value) => Math.max(value, 0));
}

/** Return the rows of some λ ≥ 0 with 1ᵀλ = 1, Σ λᵢyᵢφ(xᵢ) = 0 and, with a bias, yᵀλ = 0. Return null if none is found. */
export function meetingRows(problem, withBias) {
  const vectors = signedPoints(problem, withBias).map((point) => [...point, 1]);
  const target = zeros(vectors[0].length).fill(1, -1);
  const resolution = resolutionOf(problem.space);
  const lam = nonnegativeFit(vectors, target, resolution / 10);
  const misses = target.map((wanted, j) => dot(lam, vectors.map((vector) => vector[j])) - wanted);
  return largest(misses) <= resolution ? [...lam.keys()].filter((i) => lam[i] > NEGLIGIBLE_SHARE) : null;
}

/** Whether some boundary has every point exactly on its margin: yᵢ(wᵀφ(xᵢ) + b) = 1. */
export function allFitOnMargin(problem) {
  const [points, span] = [signedPoints(problem, true), new Span()];
  points[0].forEach((_, j) => span.add(points.map((point) => point[j])));
  return project(points.map(() => 1), span.axes).distance <= FACTOR_RESOLUTION;
}
