"""Which properties of a pair of clouds have other values, and whether the points kept their order.

The clouds are first compared row by row. Only if that finds a difference do checksums tell a changed value from a
moved point. Memory follows the chunk.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.evaluation.hashes import bits_of, checksum, hash_column, hash_points
from pcacodec.evaluation.layout import Columns
from pcacodec.evaluation.pair import Pair

BLOCK_POINTS = 2**14  # hashing is several times quicker while its arrays fit the cache
MOST_POINTS = 0.9  # a quantile that leaves out strays
SMALL_MOVE = 1 / 8  # of the cloud's width; the rows of shuffled points lie further apart than this


class Changes(NamedTuple):
    names: list[str]  # the shared properties whose values differ, whatever the order
    same_positions: bool
    same_order: bool


def find_changes(pair: Pair, expected: Collection[str]) -> Changes:
    """Where a difference could be put down to any of several properties, the `expected` ones take the blame."""
    if pair.reference.count != pair.decoded.count:
        return Changes(pair.shared, same_positions=False, same_order=False)
    differing = _differing_by_row(pair)
    if not differing:
        return Changes([], same_positions=True, same_order=True)
    positions_in_their_rows = set(pair.position).isdisjoint(differing)
    same_positions = positions_in_their_rows or _same_points(pair, pair.position)
    # The trusted properties are known to agree as a whole, and tell which point is which.
    if same_positions and not positions_in_their_rows:
        trusted = pair.position
    else:
        trusted = [name for name in pair.shared if name not in differing]
    suspects = [name for name in pair.shared if name not in trusted]
    changed = _with_other_values(pair, suspects)
    changed += _detached(pair, trusted, [name for name in suspects if name not in changed], expected)
    same_order = set(differing) <= set(changed) and (same_positions or _rows_correspond(pair, changed))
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
    reference, decoded = pair.reference.cloud, pair.decoded.cloud
    stored_alike = (reference.dtype, reference.source) == (decoded.dtype, decoded.source)
    equal = pair.shared
    for old_records, new_records in _in_step(reference, decoded):
        in_doubt = _in_doubt(pair, old_records, new_records) if stored_alike else pair.shared
        names = [name for name in equal if name in in_doubt]
        old, new = pair.reference.columns(old_records, names), pair.decoded.columns(new_records, names)
        equal = [name for name in equal if name not in names or _same_bits(old[name], new[name])]
        if not equal:
            break
    return [name for name in pair.shared if name not in equal]


def _in_doubt(pair: Pair, old: np.ndarray, new: np.ndarray) -> list[str]:
    """Of records that are stored alike, the properties that may differ. This spares unpacking the rest."""
    if old.tobytes() == new.tobytes():
        return []
    stored = find_roles(old.dtype)
    if all(_same_bits(old.view(stored.dtype)[name], new.view(stored.dtype)[name]) for name in stored.others):
        return pair.position + pair.colour
    return pair.shared


def _same_bits(old: np.ndarray, new: np.ndarray) -> bool:
    return np.array_equal(bits_of(old), bits_of(new))


def _agree(pair: Pair, names: list[str], checksums: Callable[[Columns], list[np.uint64]]) -> list[bool]:
    """For each of some checksums of the named columns, whether it adds up to the same over both clouds."""
    totals = []
    for side in (pair.reference, pair.decoded):
        total: np.ndarray | np.uint64 = np.uint64(0)
        for columns in side.chunks(names):
            for start in range(0, len(columns[names[0]]), BLOCK_POINTS):
                block = {name: values[start : start + BLOCK_POINTS] for name, values in columns.items()}
                total = total + np.array(checksums(block))
        totals.append(total)
    return (totals[0] == totals[1]).tolist()


def _same_points(pair: Pair, names: list[str]) -> bool:
    """Whether the clouds are equal but for their order, if they had only these properties."""
    (same,) = _agree(pair, names, lambda columns: [checksum(hash_points(columns.values()))])
    return same


def _with_other_values(pair: Pair, suspects: list[str]) -> list[str]:
    """The suspects that differ even when each is taken on its own."""
    if not suspects:
        return []
    agreements = _agree(pair, suspects, lambda columns: [hash_column(values, 0).sum() for values in columns.values()])
    return [name for name, agrees in zip(suspects, agreements, strict=True) if not agrees]


def _detached(pair: Pair, trusted: list[str], suspects: list[str], expected: Collection[str]) -> list[str]:
    """The suspects that still have all their values, but at other points, as after a swap of two labels."""
    suspects, culprits = sorted(suspects, key=lambda name: name in expected), []
    while suspects and not _same_points(pair, trusted + suspects):
        culprits.append(_find_culprit(pair, trusted, suspects, expected))
        suspects.remove(culprits[-1])
    return culprits


def _find_culprit(pair: Pair, trusted: list[str], suspects: list[str], expected: Collection[str]) -> str:
    """The one suspect without which the clouds agree, or else the first that does not fit those before it."""

    def checksums(columns: Columns) -> list[np.uint64]:
        hashes = np.array([hash_column(values, number) for number, values in enumerate(columns.values())])
        running = np.cumsum(hashes, axis=0)
        up_to_each = running[len(trusted) :]
        without_each = running[-1] - hashes[len(trusted) :]
        return [checksum(points) for points in (*up_to_each, *without_each)]

    agreements = _agree(pair, trusted + suspects, checksums)
    agrees_up_to, agrees_without = agreements[: len(suspects)], agreements[len(suspects) :]
    first_misfit = suspects[agrees_up_to.index(False)]
    sole_culprits = [name for name, agrees in zip(suspects, agrees_without, strict=True) if agrees]
    return sole_culprits[-1] if sole_culprits and first_misfit not in expected else first_misfit


def _rows_correspond(pair: Pair, changed: list[str]) -> bool:
    """Whether each row still holds its own point, although positions changed.

    An unchanged property shows it, unless it is constant. Without one, the points must not have moved far, apart
    from a shift that they all share.
    """
    unchanged = [name for name in pair.shared if name not in changed]
    witnesses = pair.reference.columns(pair.reference.sampled_records, unchanged)
    if any(np.ptp(bits_of(values)) for values in witnesses.values()):
        return True
    old_xyz, new_xyz = (side.sample(pair.position).astype(np.float64) for side in (pair.reference, pair.decoded))
    finite = np.isfinite(old_xyz - new_xyz).all(axis=1)
    if not finite.any():
        return False
    moves = (new_xyz - old_xyz)[finite]
    low, high = np.quantile(old_xyz[finite], [1 - MOST_POINTS, MOST_POINTS], axis=0)
    usual_move = np.quantile(np.abs(moves - np.median(moves, axis=0)), MOST_POINTS, axis=0)
    return bool(usual_move.max() <= SMALL_MOVE * (high - low).max())
