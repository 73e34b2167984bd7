"""Putting decoded points back in their order: by the rows that they carry, or by a sort."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from pcacodec.cloud import take_records
from pcacodec.columns.lattice import to_ordinals
from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.core.sorting import KEY_BITS, run_starts, sort_keys
from pcacodec.pipeline.spool import Records, Spool
from pcacodec.stream.header import Header, Sort, SortKey
from pcacodec.stream.limits import MAX_SORTED_POINTS
from pcacodec.stream.wire import check
from pcacodec.system.workers import in_background

ROWS_PER_BIN = MAX_SORTED_POINTS // 2  # the points that are sorted at once; ties can make them up to twice as many
HALF = 32  # bits of an ordinal


def restore_order(batches: Iterable[Records], header: Header, spool: Spool, spare_thread: bool) -> Iterator[np.ndarray]:
    """Deals the points into bins that follow each other in the order, and then sorts one bin at a time."""
    sort = header.sort
    for batch in filter(lambda batch: len(batch.points), batches):
        if sort is None:
            assert batch.rows is not None
            check(batch.rows.min() >= 0 and batch.rows.max() < header.points, "a point's row is out of range")
            _deal(batch, batch.rows // ROWS_PER_BIN if header.points > ROWS_PER_BIN else None, spool)
        else:
            bins = np.searchsorted(sort.splitters, leading_key(batch.points, sort), "right") if sort.splitters else None
            _deal(batch, bins, spool)
    for number in sorted(spool.bins):
        check(len(spool.bins[number]) <= MAX_SORTED_POINTS, "too many points claim one place in the order")
        points, rows = spool.bins.pop(number).load()
        if sort is None:
            assert rows is not None
            rows, picks = sort_keys(rows)
            check(run_starts(rows).all(), "two points have the same row")
        else:
            picks = _sorted_rows(points, sort, spare_thread)
        first, second = np.array_split(picks, 2)
        second_half = in_background(partial(take_records, points, second), spare_thread)
        yield take_records(points, first)
        yield second_half()


def _deal(batch: Records, bins: np.ndarray | None, spool: Spool) -> None:
    """Adds each point to the bin of its number, or all to the first."""
    if bins is None:
        return spool.add(0, batch, np.arange(len(batch.points)))
    bins, picks = sort_keys(bins)
    starts = np.flatnonzero(run_starts(bins))
    for start, some in zip(starts, np.split(picks, starts[1:]), strict=True):
        spool.add(int(bins[start]), batch, some)


def cells_of(points: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Three properties, as the (n, 3) whole numbers that a Morton key can hold."""
    keys = np.stack([points[name] for name in names], axis=1, dtype=np.float64)
    return np.fmin(np.fmax(keys, 0), 2**MAX_DEPTH - 1).astype(np.int32)


def _morton_keys(points: np.ndarray, rule: Sort) -> np.ndarray:
    return to_keys(cells_of(points, [key.name for key in rule.keys]))


def leading_key(points: np.ndarray, rule: Sort) -> np.ndarray:
    """Doubles that never fall along the sorted points."""
    if rule.interleaved:
        return _morton_keys(points, rule).astype(np.float64)
    name, descending = rule.keys[0]
    return np.multiply(points[name], -1.0 if descending else 1.0, dtype=np.float64)


def _sorted_rows(points: np.ndarray, rule: Sort, spare_thread: bool) -> np.ndarray:
    """A stable sort by the rule. The keys are packed into as few words as they fit, each of which takes one pass."""
    if rule.interleaved:
        return sort_keys(_morton_keys(points, rule))[1]
    words: list[np.ndarray] = []
    free_bits = 0
    keys = [in_background(partial(_digits, points, key), spare_thread) for key in rule.keys]
    for digits in (part for key in keys for part in key()):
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


def _digits(points: np.ndarray, key: SortKey) -> list[np.ndarray]:
    """Numbers from 0 up, of at most 32 bits and the most significant first, that sort as the key does."""
    values = np.ascontiguousarray(points[key.name])
    whole = values.astype(np.int32)
    if np.array_equal(whole, values):  # voxels take few bits this way
        parts = [whole]
    elif values.dtype == np.uint64:
        parts = [(values >> np.uint64(HALF)).astype(np.uint32), values.astype(np.uint32)]
    else:
        ordinals = to_ordinals(values + values.dtype.type(0))  # adding zero makes -0.0 and 0.0 equal
        parts = [(ordinals >> HALF).astype(np.int32), ordinals.astype(np.uint32)]
    return [(part.max() - part if key.descending else part - part.min()).view(np.uint32) for part in parts]
