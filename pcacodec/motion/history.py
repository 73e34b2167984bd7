"""What a coder keeps from one frame of a sequence for the next."""

from copy import copy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcacodec.core.morton import MAX_DEPTH, to_cells, to_keys
from pcacodec.core.sorting import sort_keys
from pcacodec.motion.learning import Learnt

if TYPE_CHECKING:
    from pcacodec.motion.pyramid import Pyramid

KEY_FRAME_GAIN = 0.2  # in rate. Twice this would save only 1% more, and would show as a pulse.


class Past(NamedTuple):
    """A decoded tile."""

    pyramid: "Pyramid"
    learnt: Learnt
    colours: np.ndarray | None = None  # of the points, as the colour model sees them
    step: float = 0  # about the quantiser's step that would leave them as they are


class History:
    """Leads one coder of one tile from a frame to the next. A new one starts a group.

    The coder reads `past()` and sets `after`. Nothing that came before is changed, so a frame can be coded again.
    """

    def __init__(self) -> None:
        # Where the frame's keys lie on a grid that all frames share.
        self.origin: tuple[int, ...] = (0, 0, 0)  # the cell at which key 0 starts
        self.height = 0  # a key stands for 2**height cells a side
        self.before: Past | None = None
        self.after: Past | None = None
        self._place_before: tuple[tuple[int, ...], int] = (self.origin, self.height)

    def next(self) -> "History":
        """For the next frame. If the coder has not seen this one, that is predicted from the one before."""
        history = self.again()
        if self.after is not None:
            history.before, history._place_before = self.after, (self.origin, self.height)
        return history

    def again(self) -> "History":
        """For coding the same frame once more."""
        history = copy(self)
        history.after = None
        return history

    @property
    def height_before(self) -> int | None:
        return None if self.before is None else self._place_before[1]

    @staticmethod
    def pyramid_of(keys: np.ndarray) -> "Pyramid":
        """Imports the kernels of motion only now, since a still needs none of them."""
        from pcacodec.motion.pyramid import Pyramid

        return Pyramid(keys)

    def past(self) -> Past | None:
        """The frame before, on the present frame's grid, if any of it lies there."""
        if self.before is None or self._place_before == (self.origin, self.height):
            return self.before
        old_origin, old_height = self._place_before
        shift = [old - new for old, new in zip(old_origin, self.origin, strict=True)]
        if max(map(abs, shift)) >= 2**MAX_DEPTH:
            return None
        cells = ((to_cells(self.before.pyramid.point_keys) << old_height) + np.array(shift, np.int32)) >> self.height
        inside = np.flatnonzero((cells >> MAX_DEPTH == 0).all(axis=1))
        if not len(inside):
            return None
        keys, rows = sort_keys(to_keys(cells[inside]))
        colours = None if self.before.colours is None else self.before.colours[inside[rows]]
        return self.before._replace(pyramid=self.pyramid_of(keys), colours=colours)


def rate_offset(position: int, length: int) -> float:
    """What to add to the rate for a frame of a group. A key frame's errors live on in the others."""
    return KEY_FRAME_GAIN if position == 0 and length > 1 else 0
