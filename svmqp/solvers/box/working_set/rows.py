"""Rows of K that are computed when a step first needs them. Most points never move, and theirs never are."""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Array
from svmqp.numerics.jit import compiled
from svmqp.solvers.box.working_set.compiled.lanes import WIDTH, fma, load, splat, store
from svmqp.solvers.box.working_set.tiles import CACHE_LINE, FLOAT_BYTES, outer_function


class Pending(NamedTuple):
    """Some dense points as a `Formula` sees them, with what is known of their K. Rows are stored as they come."""

    tiles: Array
    """``tiles[t, k]`` is feature k of the WIDTH points in tile t. The last feature is the offset."""
    degree: int
    diagonal: Array
    place: Array
    """Where each point's row is stored, or −1."""
    stored: Array
    """Its one entry counts the rows that are stored."""


@compiled()
def in_tiles(points: Array, offsets: Array, rows: Array) -> Array:
    """Return the `tiles` of some rows."""
    count, features = -(-len(rows) // WIDTH), points.shape[1]
    size = count * (features + 1) * WIDTH
    room = np.zeros(size + CACHE_LINE // FLOAT_BYTES)
    tiles = room[(-room.ctypes.data % CACHE_LINE) // FLOAT_BYTES :][:size].reshape(count, features + 1, WIDTH)
    for place, i in enumerate(rows):
        tile, lane = divmod(place, WIDTH)
        for k in range(features):
            tiles[tile, k, lane] = points[i, k]
        tiles[tile, features, lane] = offsets[i]
    return tiles


@compiled(forceinline=True)
def row_of(K: Array, pending: Pending | None, i: int) -> Array:
    """Return the row of point i. With nothing `pending`, that is K[i]."""
    if pending is None:
        return K[i]
    if pending.place[i] < 0:
        pending.place[i] = pending.stored[0]
        pending.stored[0] += 1
        _compute(pending, i, K[pending.place[i]])
    return K[pending.place[i]]


@compiled(forceinline=True)
def is_full(K: Array, pending: Pending | None) -> bool:
    """Tell whether K may have no room for the two rows of another step."""
    if pending is None:
        return False
    return len(K) < min(pending.stored[0] + 2, len(pending.place))


@compiled()
def _compute(pending: Pending, i: int, row: Array) -> None:
    """Write the row of point i, which has room for a whole last tile."""
    tiles, features = pending.tiles, pending.tiles.shape[1] - 1
    point = tiles[i // WIDTH, :, i % WIDTH].copy()
    for tile in range(len(tiles)):
        start = tile * (features + 1) * WIDTH
        inner = fma(load(tiles, start + features * WIDTH), splat(1.0), splat(point[features]))
        for k in range(features):
            inner = fma(load(tiles, start + k * WIDTH), splat(point[k]), inner)
        store(row, tile * WIDTH, outer_function(inner, pending.degree))
