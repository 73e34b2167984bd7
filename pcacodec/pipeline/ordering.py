"""The order of the points: finding that it is a plain sort, which costs nothing to keep, and restoring it."""

from collections.abc import Iterable, Iterator
from itertools import permutations, product

import numpy as np

from pcacodec.cloud import Roles
from pcacodec.columns.lattice import to_ordinals
from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.core.sorting import KEY_BITS, run_starts, sort_keys
from pcacodec.pipeline.spool import Records, Spool
from pcacodec.stream.header import Header, Sort, SortKey
from pcacodec.stream.wire import check

ROWS_PER_BIN = 2**20  # the points that are sorted at once
GLANCE = 512  # rows, which rule out most rules for most clouds
FALLS, STAYS, RISES = -1, 0, 1  # a value, from one row to the next
HALF = 32  # bits of an ordinal

Step = tuple[int, ...]  # whether each of x, y and z falls, stays or rises
STEPS: list[Step] = list(product((FALLS, STAYS, RISES), repeat=3))


class SortFinder:
    """Watches a cloud's chunks go by, and finds a rule that they are sorted by.

    The rules are: by the axes in any order and direction, by Morton key, or by one other property without ties.
    Points at one position keep their order in every stream, so ties between them do no harm.
    """

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._steps: set[Step] = set()
        self._by_axes = [
            Sort(tuple(map(SortKey, axes, directions)))
            for axes in permutations(roles.position)
            for directions in product((False, True), repeat=3)
        ]
        self._by_one_key = [Sort((SortKey(name, descending),)) for name in roles.others for descending in (False, True)]
        self._by_one_key += [Sort(tuple(map(SortKey, axes)), interleaved=True) for axes in permutations(roles.position)]
        self._last = np.empty(0, roles.dtype)
        self._bin_starts: list[np.ndarray] = []
        self._seen = 0

    def watch(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for chunk in filter(len, chunks):
            points = chunk.view(self._roles.dtype)
            for rows in np.concatenate([self._last, points[:GLANCE]]), points:
                self._rule_out(rows)
            self._bin_starts.append(points[-self._seen % ROWS_PER_BIN :: ROWS_PER_BIN].copy())
            self._last, self._seen = points[-1:].copy(), self._seen + len(points)
            yield chunk

    def found(self) -> Sort | None:
        """The rule, once all chunks have gone by."""
        # The decoder divides the points by the leading key, so that one should vary.
        varying = {
            name for step in self._steps for name, change in zip(self._roles.position, step, strict=True) if change
        }
        rules = sorted(self._by_axes, key=lambda rule: rule.keys[0].name not in varying) + self._by_one_key
        if not rules or not self._seen:
            return None
        starts = np.concatenate(self._bin_starts)[1:]
        splitters = np.nan_to_num(_leading_key(starts, rules[0]))
        return rules[0]._replace(splitters=tuple(splitters.tolist()))

    def _rule_out(self, points: np.ndarray) -> None:
        if self._by_axes:
            steps = _steps_of([np.ascontiguousarray(points[name]) for name in self._roles.position])
            self._steps |= steps or set()
            self._by_axes = [rule for rule in self._by_axes if steps is not None and self._allows(rule, steps)]
        self._by_one_key = [rule for rule in self._by_one_key if _rises_by_one_key(points, rule)]

    def _allows(self, rule: Sort, steps: set[Step]) -> bool:
        """Whether the first key that changes in each step changes in its own direction."""
        axes = [(self._roles.position.index(name), FALLS if descending else RISES) for name, descending in rule.keys]
        return all(next((step[axis] == wanted for axis, wanted in axes if step[axis]), True) for step in steps)


def restore_order(batches: Iterable[Records], header: Header, spool: Spool) -> Iterator[np.ndarray]:
    """Deals the points into bins that follow each other in the order, and then sorts one bin at a time."""
    sort = header.sort
    for batch in filter(lambda batch: len(batch.points), batches):
        if sort is None:
            assert batch.rows is not None
            check(batch.rows.min() >= 0 and batch.rows.max() < header.points, "a point's row is out of range")
            _deal(batch, batch.rows // ROWS_PER_BIN if header.points > ROWS_PER_BIN else None, spool)
        else:
            bins = (
                np.searchsorted(sort.splitters, _leading_key(batch.points, sort), "right") if sort.splitters else None
            )
            _deal(batch, bins, spool)
    for number in sorted(spool.bins):
        points, rows = spool.bins.pop(number).load()
        if sort is None:
            assert rows is not None
            rows, picks = sort_keys(rows)
            check(run_starts(rows).all(), "two points have the same row")
        else:
            picks = _sorted_rows(points, sort)
        yield np.take(points, picks)


def _deal(batch: Records, bins: np.ndarray | None, spool: Spool) -> None:
    """Adds each point to the bin of its number, or all to the first."""
    if bins is None:
        return spool.add(0, batch, np.arange(len(batch.points)))
    bins, picks = sort_keys(bins)
    starts = np.flatnonzero(run_starts(bins))
    for start, some in zip(starts, np.split(picks, starts[1:]), strict=True):
        spool.add(int(bins[start]), batch, some)


def _steps_of(xyz: list[np.ndarray]) -> set[Step] | None:
    """The steps from row to row that occur. None if no sort could restore the rows: at a NaN, or at 0.0 beside -0.0."""
    codes = np.zeros(len(xyz[0]) - 1, np.uint8)  # a step's place in STEPS
    for axis in xyz:
        if np.isnan(axis.min()):
            return None
        codes *= 3
        codes += axis[1:] >= axis[:-1]
        codes += axis[1:] > axis[:-1]
    ties = np.flatnonzero(codes == STEPS.index((STAYS,) * 3))
    if any(axis[ties].tobytes() != axis[ties + 1].tobytes() for axis in xyz):
        return None
    present = int(np.bitwise_or.reduce(np.left_shift(1, codes, dtype=np.uint32)))
    return {step for place, step in enumerate(STEPS) if present >> place & 1}


def _rises_by_one_key(points: np.ndarray, rule: Sort) -> bool:
    if rule.interleaved:
        cells = _cells(points, rule)
        if any(
            cells[:, k].astype(points.dtype[name]).tobytes() != points[name].tobytes()
            for k, (name, _) in enumerate(rule.keys)
        ):
            return False
        return bool((np.diff(to_keys(cells)) >= 0).all())
    ((name, descending),) = rule.keys
    values = points[name][::-1] if descending else points[name]
    return bool((values[1:] > values[:-1]).all()) and not np.isnan(values[0])


def _cells(points: np.ndarray, rule: Sort) -> np.ndarray:
    """The keys of an interleaved rule, as the (n, 3) whole numbers that a Morton key can hold."""
    keys = np.stack([points[name] for name, _ in rule.keys], axis=1, dtype=np.float64)
    return np.clip(np.nan_to_num(keys), 0, 2**MAX_DEPTH - 1).astype(np.int32)


def _leading_key(points: np.ndarray, rule: Sort) -> np.ndarray:
    """Doubles that never fall along the sorted points."""
    if rule.interleaved:
        return to_keys(_cells(points, rule)).astype(np.float64)
    name, descending = rule.keys[0]
    return np.multiply(points[name], -1.0 if descending else 1.0, dtype=np.float64)


def _sorted_rows(points: np.ndarray, rule: Sort) -> np.ndarray:
    """A stable sort by the rule. The keys are packed into as few words as they fit, each of which takes one pass."""
    if rule.interleaved:
        return sort_keys(to_keys(_cells(points, rule)))[1]
    words: list[np.ndarray] = []
    free_bits = 0
    for digits in (
        part for key in rule.keys for part in _digits(np.ascontiguousarray(points[key.name]), key.descending)
    ):
        bits = int(digits.max()).bit_length()
        if bits > free_bits or not words:
            words.append(digits.astype(np.int64))
            free_bits = KEY_BITS - bits
        else:
            words[-1] <<= bits
            words[-1] |= digits
            free_bits -= bits
    _, rows = sort_keys(words.pop())
    while words:
        rows = rows[sort_keys(words.pop()[rows])[1]]
    return rows


def _digits(values: np.ndarray, descending: bool) -> list[np.ndarray]:
    """Numbers from 0 up, of at most 32 bits and the most significant first, that sort as the values do."""
    whole = values.astype(np.int32)
    if np.array_equal(whole, values):  # voxels take few bits this way
        parts = [whole]
    elif values.dtype == np.uint64:
        parts = [(values >> np.uint64(HALF)).astype(np.uint32), values.astype(np.uint32)]
    else:
        ordinals = to_ordinals(values + values.dtype.type(0))  # adding zero makes -0.0 and 0.0 equal
        parts = [(ordinals >> HALF).astype(np.int32), ordinals.astype(np.uint32)]
    return [(part.max() - part if descending else part - part.min()).view(np.uint32) for part in parts]
