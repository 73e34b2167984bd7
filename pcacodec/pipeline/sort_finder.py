"""Finding that the order of the points is a plain sort, which costs nothing to keep."""

from collections.abc import Iterable, Iterator
from itertools import permutations, product

import numpy as np

from pcacodec.cloud import Roles, join_records
from pcacodec.core.morton import to_keys
from pcacodec.pipeline import ordering
from pcacodec.stream.header import Sort, SortKey

GLANCE = 256  # rows, which rule out most rules for most clouds
FALLS, STAYS, RISES = -1, 0, 1  # a value, from one row to the next

Step = tuple[int, ...]  # whether each of x, y and z falls, stays or rises
STEPS: list[Step] = list(product((FALLS, STAYS, RISES), repeat=3))


class SortFinder:
    """Watches a cloud's chunks go by, and finds a rule that they are sorted by.

    The rules are: by the axes in any order and direction, by one other property without ties, or by Morton key.
    Points at one position keep their order in every stream, so ties between them do no harm.
    """

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        # What is still possible. The steps are those seen so far, or None once no sort by the axes explains them.
        self._steps: set[Step] | None = set()
        self._properties = [SortKey(name, descending) for name in roles.others for descending in (False, True)]
        self._morton_axes = list(permutations(range(3)))
        self._last = np.empty(0, roles.dtype)
        self._bin_starts: list[np.ndarray] = []
        self._seen = 0

    def watch(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for chunk in filter(len, chunks):
            points = chunk.view(self._roles.dtype)
            self._rule_out(join_records([self._last, points[:GLANCE]], points.dtype))
            if len(points) > GLANCE:
                self._rule_out(points)
            self._bin_starts.append(points[-self._seen % ordering.ROWS_PER_BIN :: ordering.ROWS_PER_BIN].copy())
            self._last, self._seen = points[-1:].copy(), self._seen + len(points)
            yield chunk

    def found(self) -> Sort | None:
        """The rule, once all chunks have gone by."""
        if not self._seen:
            return None
        names = self._roles.position
        if self._steps is not None:
            rule = Sort(_keys_for(self._steps, names))
        elif self._properties:
            rule = Sort((self._properties[0],))
        elif self._morton_axes:
            rule = Sort(tuple(SortKey(names[axis]) for axis in self._morton_axes[0]), interleaved=True)
        else:
            return None
        starts = join_records(self._bin_starts, self._roles.dtype)[1:]
        splitters = np.nan_to_num(ordering.leading_key(starts, rule))
        # If the leading key stays the same for a whole bin, a decoder could not sort in bounded memory.
        return rule._replace(splitters=tuple(splitters.tolist())) if (splitters[1:] > splitters[:-1]).all() else None

    def _rule_out(self, points: np.ndarray) -> None:
        names = self._roles.position
        if self._steps is not None:
            steps = _steps_of([np.ascontiguousarray(points[name]) for name in names])
            self._steps = steps | self._steps if steps is not None and _keys_for(steps | self._steps, names) else None
        self._properties = [key for key in self._properties if _never_ties(points[key.name], key.descending)]
        if self._morton_axes:
            cells = ordering.cells_of(points, names)
            are_cells = all(
                axis.astype(points.dtype[name]).tobytes() == points[name].tobytes()
                for axis, name in zip(cells.T, names, strict=True)
            )
            self._morton_axes = [axes for axes in self._morton_axes if are_cells and _rises(to_keys(cells[:, axes]))]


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


def _keys_for(steps: set[Step], names: tuple[str, ...]) -> tuple[SortKey, ...]:
    """The three keys of a sort that takes only such steps, or none if there is no such sort."""
    keys, axes = [], [0, 1, 2]
    while axes:
        # The next key moves in one direction wherever those before it stay. The decoder divides the points by the
        # first, so an axis that moves at all is preferred.
        moves = {axis: {step[axis] for step in steps} - {STAYS} for axis in axes}
        one_way = [axis for axis in axes if len(moves[axis]) < 2]
        if not one_way:
            return ()
        axis = max(one_way, key=lambda axis: len(moves[axis]))
        keys.append(SortKey(names[axis], descending=FALLS in moves[axis]))
        axes.remove(axis)
        steps = {step for step in steps if step[axis] == STAYS}
    return tuple(keys)


def _never_ties(values: np.ndarray, descending: bool) -> bool:
    rising = values[::-1] if descending else values
    return bool((rising[1:] > rising[:-1]).all()) and not np.isnan(rising[0])


def _rises(keys: np.ndarray) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())
