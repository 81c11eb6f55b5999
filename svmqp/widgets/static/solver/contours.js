// Trace the boundary, the margins and the two regions by marching squares. They are SVG paths in the unit square.

const SCORE_UNIT = 1e-9; // scores are rounded to this, so that a flat one of exactly 0 or ±1 does not draw its noise

/**
 * The path along which `values` crosses `level`, with the higher values on its left.
 *
 * If `closed`, a ring of cells with no width is put around the grid, and its outside counts as low. The path then
 * follows the frame wherever the high region touches it, and can be filled.
 */
function contour(values, level, closed) {
  const [columns, rows, ring] = [values[0].length, values.length, Number(closed)];
  const at = ([i, j]) => values[j]?.[i] ?? -Infinity;
  const next = new Map(); // from the edge by which the path enters a cell, to the edge by which it leaves
  const places = new Map();

  function crossing(high, low) {
    const share = (at(high) - level) / (at(high) - at(low));
    const [i, j] = high.map((from, axis) => from + share * (low[axis] - from));
    const edge = `${high} ${low}`;
    places.set(edge, `${(i / (columns - 1)).toFixed(4)},${(j / (rows - 1)).toFixed(4)}`);
    return edge;
  }

  for (let j = -ring; j < rows - 1 + ring; j++) {
    for (let i = -ring; i < columns - 1 + ring; i++) {
      const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]];
      const isHigh = (k) => at(corners[k % 4]) > level;
      for (let k = 0; k < 4; k++) {
        if (!isHigh(k) || isHigh(k + 1)) continue;
        let last = k + 1; // the last of this run of low corners
        while (!isHigh(last + 1)) last++;
        next.set(crossing(corners[k], corners[(k + 1) % 4]), crossing(corners[(last + 1) % 4], corners[last % 4]));
      }
    }
  }

  const entered = new Set(next.values());
  const openEnds = [...next.keys()].filter((edge) => !entered.has(edge));
  let path = "";
  for (let edge of [...openEnds, ...next.keys()]) {
    if (!next.has(edge)) continue;
    path += `M${places.get(edge)}`;
    while (next.has(edge)) {
      const from = edge;
      edge = next.get(from);
      next.delete(from);
      path += ` ${places.get(edge)}`;
    }
  }
  return path;
}

/** The curves of a function that scores points, on a grid of [columns, rows] over the window. */
export function curvesOf(score, [[left, right], [bottom, top]], [columns, rows]) {
  const steps = (low, high, count) => Array.from({ length: count }, (_, i) => low + ((high - low) * i) / (count - 1));
  const across = steps(left, right, columns);
  const units = steps(bottom, top, rows).map((b) => across.map((a) => Math.round(score([a, b]) / SCORE_UNIT)));
  const margin = Math.round(1 / SCORE_UNIT);
  return {
    negative: contour(units.map((line) => line.map((value) => -value)), 0, true),
    positive: contour(units, 0, true),
    margins: contour(units, -margin, false) + contour(units, margin, false),
    boundary: contour(units, 0, false),
  };
}
