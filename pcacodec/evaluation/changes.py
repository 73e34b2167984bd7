"""Which properties of a pair of clouds have other values, and whether the points kept their order.

The clouds are first compared row by row. Only if that finds a difference do checksums tell a changed value from a
moved point. Memory follows the chunk.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud
from pcacodec.evaluation.hashes import bits_of, checksum, hash_column, hash_points
from pcacodec.evaluation.pair import Columns, Pair, stack

BLOCK_POINTS = 2**14  # hashing is several times quicker while its arrays fit the cache
MOST_POINTS = 0.9  # a quantile that leaves out strays
SMALL_MOVE = 1 / 8  # of the cloud's width; the rows of shuffled points lie further apart than this


class Changes(NamedTuple):
    names: list[str]  # the shared properties whose values differ, whatever the order
    same_positions: bool
    same_order: bool


NO_CHANGES = Changes([], same_positions=True, same_order=True)


def have_equal_records(reference: ChunkedCloud, decoded: ChunkedCloud) -> bool:
    """Whether the two clouds are the same bytes with the same meaning. It stops at the first difference."""
    if (reference.dtype, reference.count, reference.source) != (decoded.dtype, decoded.count, decoded.source):
        return False
    return all(old.tobytes() == new.tobytes() for old, new in _in_step(reference, decoded))


def find_changes(pair: Pair, expected: Collection[str]) -> Changes:
    """Where a difference could be put down to any of several properties, the `expected` ones take the blame."""
    if pair.reference.count != pair.decoded.count:
        return Changes(pair.shared, same_positions=False, same_order=False)
    suspects = _differing_by_row(pair)
    if not suspects:
        return NO_CHANGES

    def checksums(columns: Columns) -> list[np.uint64]:
        positions = checksum(hash_points(columns[name] for name in pair.position))
        return [positions, *(hash_column(columns[name], 0).sum() for name in suspects)]

    same_positions, *same_values = _agree(pair, checksums)
    changed = [name for name, same in zip(suspects, same_values, strict=True) if not same]
    if same_positions:
        suspects_to_try = [name for name in suspects if name not in changed + pair.position]
    else:
        suspects_to_try = [name for name in suspects if name not in changed]
    trusted = [name for name in pair.shared if name not in changed + suspects_to_try]
    changed += _detached(pair, trusted, suspects_to_try, expected)
    same_order = set(suspects) <= set(changed) and (same_positions or _rows_correspond(pair, changed))
    return Changes([name for name in pair.shared if name in changed], same_positions, same_order)


def _in_step(first: ChunkedCloud, second: ChunkedCloud) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The same rows of two clouds of one size, however each is chunked."""
    second_chunks, waiting = iter(second.chunks), np.empty(0, second.dtype)
    for chunk in first.chunks:
        while len(chunk):
            if not len(waiting):
                waiting = next(second_chunks)
            count = min(len(chunk), len(waiting))
            yield chunk[:count], waiting[:count]
            chunk, waiting = chunk[count:], waiting[count:]


def _differing_by_row(pair: Pair) -> list[str]:
    equal = pair.shared
    for old_records, new_records in _in_step(pair.reference.cloud, pair.decoded.cloud):
        old, new = pair.reference.columns(old_records), pair.decoded.columns(new_records)
        equal = [name for name in equal if np.array_equal(bits_of(old[name]), bits_of(new[name]))]
        if not equal:
            break
    return [name for name in pair.shared if name not in equal]


def _agree(pair: Pair, checksums: Callable[[Columns], list[np.uint64]]) -> list[bool]:
    """For each of the checksums, whether it adds up to the same over both clouds."""
    totals = []
    for side in (pair.reference, pair.decoded):
        total: np.ndarray | np.uint64 = np.uint64(0)
        for columns in side:
            for start in range(0, len(columns[pair.position[0]]), BLOCK_POINTS):
                block = {name: values[start : start + BLOCK_POINTS] for name, values in columns.items()}
                total = total + np.array(checksums(block))
        totals.append(total)
    return (totals[0] == totals[1]).tolist()


def _detached(pair: Pair, trusted: list[str], suspects: list[str], expected: Collection[str]) -> list[str]:
    """The suspects that still have all their values, but at other points, as after a swap of two labels."""
    suspects, culprits = sorted(suspects, key=lambda name: name in expected), []
    while suspects and not _agree(pair, _whole_points(trusted + suspects))[0]:
        culprits.append(_find_culprit(pair, trusted, suspects, expected))
        suspects.remove(culprits[-1])
    return culprits


def _whole_points(names: list[str]) -> Callable[[Columns], list[np.uint64]]:
    return lambda columns: [checksum(hash_points(columns[name] for name in names))]


def _find_culprit(pair: Pair, trusted: list[str], suspects: list[str], expected: Collection[str]) -> str:
    """The one suspect without which the clouds agree, or else the first that does not fit those before it."""

    def checksums(columns: Columns) -> list[np.uint64]:
        hashes = np.array([hash_column(columns[name], number) for number, name in enumerate(trusted + suspects)])
        running = np.cumsum(hashes, axis=0)
        up_to_each = running[len(trusted) :]
        without_each = running[-1] - hashes[len(trusted) :]
        return [checksum(points) for points in (*up_to_each, *without_each)]

    agreements = _agree(pair, checksums)
    agrees_up_to, agrees_without = agreements[: len(suspects)], agreements[len(suspects) :]
    first_misfit = suspects[agrees_up_to.index(False)]
    sole_culprits = [name for name, agrees in zip(suspects, agrees_without, strict=True) if agrees]
    return sole_culprits[-1] if sole_culprits and first_misfit not in expected else first_misfit


def _rows_correspond(pair: Pair, changed: list[str]) -> bool:
    """Whether each row still holds its own point, although positions changed.

    An unchanged property shows it, unless it is constant. Without one, the points must not have moved far, apart
    from a shift that they all share.
    """
    old, new = pair.reference.sample, pair.decoded.sample
    if any(np.ptp(bits_of(old[name])) for name in pair.shared if name not in changed):
        return True
    old_xyz, new_xyz = (stack(columns, pair.position).astype(np.float64) for columns in (old, new))
    finite = np.isfinite(old_xyz - new_xyz).all(axis=1)
    if not finite.any():
        return False
    moves = (new_xyz - old_xyz)[finite]
    low, high = np.quantile(old_xyz[finite], [1 - MOST_POINTS, MOST_POINTS], axis=0)
    usual_move = np.quantile(np.abs(moves - np.median(moves, axis=0)), MOST_POINTS, axis=0)
    return bool(usual_move.max() <= SMALL_MOVE * (high - low).max())
