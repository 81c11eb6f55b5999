// Sums, products and factorizations. A vector is an array, and a matrix is an array of rows.

export const EPS = Number.EPSILON;

export const zeros = (length) => new Float64Array(length);

export const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

/** Add with compensation, so that the error does not grow with the number of terms (Neumaier, 1974). */
export function sum(values) {
  let [total, lost] = [0, 0];
  for (const value of values) {
    const next = total + value;
    lost += Math.abs(total) >= Math.abs(value) ? total - next + value : value - next + total;
    total = next;
  }
  return total + lost;
}

/** Σ aᵢbᵢ, over the entries from `first` to just before `end`. */
export function dot(a, b, first = 0, end = a.length) {
  let total = 0;
  for (let i = first; i < end; i++) total += a[i] * b[i];
  return total;
}

/** Change `target` into target − factor·source, from the entry `first` on. */
export function subtract(target, factor, source, first = 0) {
  for (let i = first; i < target.length; i++) target[i] -= factor * source[i];
}

/** Factor M in place, by Gaussian elimination with row exchanges. Return a function that solves M·x = rhs. */
export function factorize(M) {
  const order = [...M.keys()];
  for (let k = 0; k < M.length; k++) {
    let pivot = k;
    for (let i = k + 1; i < M.length; i++) if (Math.abs(M[i][k]) > Math.abs(M[pivot][k])) pivot = i;
    [M[k], M[pivot], order[k], order[pivot]] = [M[pivot], M[k], order[pivot], order[k]];
    if (M[k][k] === 0) M[k][k] = Infinity; // no equation is left for this unknown, so it will be 0
    let first = k + 1; // the pivot's row often goes on with a long run of zeros, which change nothing
    while (first < M.length && M[k][first] === 0) first++;
    for (let i = k + 1; i < M.length; i++) {
      if (M[i][k] === 0) continue;
      M[i][k] /= M[k][k];
      subtract(M[i], M[i][k], M[k], first);
    }
  }
  return (rhs) => {
    const [halfway, x] = [zeros(M.length), zeros(M.length)];
    for (let i = 0; i < M.length; i++) halfway[i] = rhs[order[i]] - dot(M[i], halfway, 0, i);
    for (let i = M.length - 1; i >= 0; i--) x[i] = (halfway[i] - dot(M[i], x, i + 1)) / M[i][i];
    return x;
  };
}

/** Cholesky's factor with pivoting, K ≈ L·Lᵀ. It stops when only rounding is left on the diagonal. */
export function cholesky(K) {
  const rest = K.map((row) => Float64Array.from(row));
  const negligible = 4 * EPS * largest(K.map(largest));
  const [columns, pivots] = [[], []];
  while (pivots.length < K.length) {
    const pivot = rest.reduce((best, row, i) => (row[i] > rest[best][best] ? i : best), 0);
    if (!(rest[pivot][pivot] > negligible)) break;
    const root = Math.sqrt(rest[pivot][pivot]);
    const column = rest[pivot].map((value, i) => (pivots.includes(i) ? 0 : value / root));
    rest.forEach((row, i) => subtract(row, column[i], column));
    rest[pivot].fill(0);
    columns.push(column);
    pivots.push(pivot);
  }
  const L = K.map((_, i) => columns.map((column) => column[i]));
  return { L, pivots, leftOut: largest(rest.map(largest)) };
}

/** Split a vector into its coordinates along orthonormal `axes`, and the rest. A second pass removes the rounding. */
export function project(vector, axes) {
  const [along, rest] = [zeros(axes.length), Float64Array.from(vector)];
  for (let pass = 0; pass < 2; pass++) {
    axes.forEach((axis, k) => {
      const share = dot(axis, rest);
      along[k] += share;
      subtract(rest, share, axis);
    });
  }
  return { along, rest, distance: Math.sqrt(dot(rest, rest)) };
}
