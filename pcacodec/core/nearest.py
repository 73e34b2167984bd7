# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Exact nearest neighbours between clouds that lie within a few units of each other.

The points are kept in cubic buckets. A search looks into its own bucket, and then only into those that could hold
something nearer. That is several times faster than a k-d tree, and needs no slow import.
"""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.pcacodec.core.morton import spread

from pcacodec.core.sorting import BITS_A_LEVEL, run_starts

MOST_TIES = cython.declare(cython.Py_ssize_t, 30)
TIES_A_QUERY = 4  # on average. Once that room is used up, a query gets one neighbour.


class Pairs(NamedTuple):
    """Each query's nearest points. There are several if they are equally near, and none if none is within reach."""

    squared_distances: np.ndarray  # by query
    counts: np.ndarray  # by query
    rows: np.ndarray  # of the points, query after query

    def means(self, values: cython.double[::1]) -> np.ndarray:
        """For each query, the mean of its nearest points' values."""
        result = np.empty(len(self.counts))
        means: cython.double[::1] = result
        counts: cython.int[::1] = self.counts
        rows: cython.int[::1] = self.rows
        pair: cython.Py_ssize_t = 0
        with cython.nogil:
            for query in range(counts.shape[0]):
                total: cython.double = 0
                for _ in range(counts[query]):
                    total += values[rows[pair]]
                    pair += 1
                means[query] = total / counts[query]
        return result

    def shared_out(self, values: cython.double[::1], point_count: int) -> np.ndarray:
        """For each point, what it gets when each query's value is shared evenly among the query's nearest points."""
        result = np.zeros(point_count)
        sums: cython.double[::1] = result
        counts: cython.int[::1] = self.counts
        rows: cython.int[::1] = self.rows
        pair: cython.Py_ssize_t = 0
        with cython.nogil:
            for query in range(counts.shape[0]):
                for _ in range(counts[query]):
                    sums[rows[pair]] += values[query] / counts[query]
                    pair += 1
        return result


@cython.cclass
class Nearest:
    def __init__(self, points: np.ndarray, keys: np.ndarray) -> None:
        """`points` are (n, 3) float64, and `keys` the rising Morton keys of the whole numbers nearest to them."""
        buckets = keys >> BITS_A_LEVEL * BUCKET_BITS
        starts = np.flatnonzero(run_starts(buckets))
        self.points, self.buckets, self.starts = points, buckets[starts], np.append(starts, len(keys))
        for k in range(REMEMBERED):
            self.remembered[k].key = -1

    def find(self, queries: cython.double[:, ::1], reach: cython.double) -> Pairs:
        """It is fastest if neighbouring queries follow each other."""
        count = queries.shape[0]
        result = Pairs(np.empty(count), np.empty(count, np.int32), np.empty(TIES_A_QUERY * count + 1, np.int32))
        distances: cython.double[::1] = result.squared_distances
        counts: cython.int[::1] = result.counts
        rows: cython.int[::1] = result.rows
        found = cython.declare(Found)
        used: cython.Py_ssize_t = 0
        with cython.nogil:
            for i in range(count):
                found.rows, found.room = cython.address(rows[used]), min(rows.shape[0] - used - (count - i), MOST_TIES)
                self.search(cython.address(queries[i, 0]), reach, cython.address(found))
                distances[i], counts[i] = found.squared_distance, found.count
                used += found.count
        return result._replace(rows=result.rows[:used])

    def search(self, query: cython.p_const_double, reach: cython.double, found: cython.pointer(Found)) -> cython.void:
        own = cython.declare(cython.int[3])
        low = cython.declare(cython.int[3])
        high = cython.declare(cython.int[3])
        for axis in range(3):
            own[axis] = bucket_of(query[axis])
        x: cython.int
        y: cython.int
        z: cython.int
        radius: cython.double = min(reach, 1 << BUCKET_BITS)
        while True:  # with twice the radius each time, so that a long reach costs nothing where there are points
            found.squared_distance, found.count = radius * radius, 0
            self.look_into(own[0], own[1], own[2], query, found)
            if found.squared_distance == 0:
                return
            for axis in range(3):
                low[axis] = bucket_of(query[axis] - sqrt(found.squared_distance))
                high[axis] = bucket_of(query[axis] + sqrt(found.squared_distance))
            for z in range(low[2], high[2] + 1):
                for y in range(low[1], high[1] + 1):
                    for x in range(low[0], high[0] + 1):
                        least: cython.double = gap(x, query[0]) + gap(y, query[1]) + gap(z, query[2])
                        if least <= found.squared_distance and (x != own[0] or y != own[1] or z != own[2]):
                            self.look_into(x, y, z, query, found)
            if found.count or radius >= reach:
                return
            radius = min(2 * radius, reach)

    def look_into(
        self, x: cython.int, y: cython.int, z: cython.int, query: cython.p_const_double, found: cython.pointer(Found)
    ) -> cython.void:
        """Whether a point is nearer is hard for a CPU to predict. So the loop always writes, and counts only those."""
        bucket = self.bucket_at(x, y, z)
        least: cython.double = found.squared_distance
        count, rows, room = found.count, found.rows, found.room
        query_x, query_y, query_z = query[0], query[1], query[2]
        for row in range(bucket.start, bucket.end):
            point = cython.address(self.points[row, 0])
            dx, dy, dz = point[0] - query_x, point[1] - query_y, point[2] - query_z
            squared = dx * dx + dy * dy + dz * dz
            is_tied_or_nearer: cython.Py_ssize_t = squared <= least
            count &= -cython.cast(cython.Py_ssize_t, squared >= least)
            rows[count] = row
            count = min(count + is_tied_or_nearer, room)
            least = min(least, squared)
        found.squared_distance, found.count = least, count

    def bucket_at(self, x: cython.int, y: cython.int, z: cython.int) -> cython.pointer(Bucket):
        """A binary search, unless the bucket was asked for lately."""
        bucket = self.remembered + ((x & 7) | (y & 7) << 3 | (z & 7) << 6)
        key = x | cython.cast(cython.longlong, y) << 21 | cython.cast(cython.longlong, z) << 42
        if bucket.key != key:
            morton: cython.longlong = spread(x) | spread(y) << 1 | spread(z) << 2
            first: cython.Py_ssize_t = 0
            size = self.buckets.shape[0]
            while size > 1:
                first += (self.buckets[first + size // 2] <= morton) * (size // 2)
                size -= size // 2
            is_there: cython.int = size > 0 and self.buckets[first] == morton
            bucket.key, bucket.start, bucket.end = key, self.starts[first], self.starts[first + is_there]
        return bucket


def bucket_of(coordinate: cython.double) -> cython.int:
    return cython.cast(cython.int, min(max(coordinate + 0.5, 0), LAST_COORDINATE)) >> BUCKET_BITS


def gap(bucket: cython.int, coordinate: cython.double) -> cython.double:
    """The squared distance from a coordinate to a bucket, along one axis."""
    half_side: cython.double = (1 << BUCKET_BITS) / 2.0
    beyond = max(abs(coordinate + 0.5 - (2 * bucket + 1) * half_side) - half_side, 0)
    return beyond * beyond
