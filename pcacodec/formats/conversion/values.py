"""A conversion first looks at a cloud's values, then casts them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.formats import rows

SAMPLE_POINTS = 1 << 17

Cast = Callable[[np.ndarray], np.ndarray]


class Values:
    """Looks at a cloud as often as needed. The first look copies it to a spool, which `cloud` reads from then on."""

    def __init__(self, cloud: ChunkedCloud, cleanup: ExitStack) -> None:
        self.cloud, self.dtype, self.roles = cloud, cloud.dtype, find_roles(cloud.dtype)
        self._cleanup, self._is_spooled = cleanup, False

    def all(self, names: Iterable[str], holds: Cast) -> bool:
        """Whether `holds`, which maps values to booleans, is true of every value of these properties."""
        with np.errstate(all="ignore"):
            return all(np.all(holds(column)) for column in self.columns(names))

    def range(self, names: Iterable[str]) -> tuple[float, float]:
        """The lowest and the highest value: NaN if any value is, and zero if there is none."""
        extremes = [float(extreme(column)) for column in self.columns(names) for extreme in (np.min, np.max)]
        return float(np.min(extremes or [0])), float(np.max(extremes or [0]))

    def sample(self, names: Iterable[str]) -> np.ndarray:
        """The properties of evenly spread points, as the columns of an array."""
        names = list(names)
        cloud = self._spooled()
        step = (cloud.count or 0) // SAMPLE_POINTS + 1
        parts = [np.empty(0, self.dtype), *(chunk[::step].copy() for chunk in cloud.chunks)]
        return np.stack([np.concatenate([part[name] for part in parts]) for name in names], axis=1)

    def columns(self, names: Iterable[str]) -> Iterator[np.ndarray]:
        """The values of these properties, a piece at a time."""
        names = list(names)
        return (chunk[name] for chunk in self._spooled().chunks for name in names)

    def only(self, is_wanted: Callable[[np.ndarray], np.ndarray]) -> "Values":
        """The values of some of the points."""
        some = rows.mapped(self.cloud, lambda points: points[is_wanted(points)])
        return Values(replace(some, count=None), self._cleanup)

    def _spooled(self) -> ChunkedCloud:
        if not self._is_spooled:
            self.cloud, self._is_spooled = self._cleanup.enter_context(rows.spooled(self.cloud)), True
        return self.cloud


@dataclass
class Casts:
    """New values for some properties, with notes for the user and comments for the file's header."""

    by_name: dict[str, Cast] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    comments: list[bytes] = field(default_factory=list)

    @classmethod
    def of(cls, names: Iterable[str], cast: Cast, *notes: str) -> "Casts":
        return cls(dict.fromkeys(names, cast), list(notes))

    def __or__(self, other: "Casts") -> "Casts":
        return Casts(self.by_name | other.by_name, self.notes + other.notes, self.comments + other.comments)

    def apply(self, cloud: ChunkedCloud) -> ChunkedCloud:
        def change(points: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                changed = {name: cast(points[name]) for name, cast in self.by_name.items()}
            return rows.from_columns(rows.columns_of(points) | changed)

        return rows.mapped(cloud, change) if self.by_name else cloud
