# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Filters along one axis, whose lines of sites run on from block to block.

Values are by a block's site, at x + side * (y + side * z), and then by block. So the inner loops run along long rows.
"""

import cython
import numpy as np

from pcacodec.geometry.filling import layers

LEAN_BITS = cython.declare(cython.int, layers.LEAN_BITS)


@cython.cclass
class Lines:
    side: cython.Py_ssize_t
    stride: cython.Py_ssize_t  # between the sites of a line
    neighbours: cython.int[:, ::1]
    beyond: cython.short[:, ::1]  # room for a row that is gathered from them

    def __init__(self, axis: int, side: int, neighbours: np.ndarray) -> None:
        """`neighbours` has the blocks before and then the blocks after, as `Blocks.neighbours` gives them."""
        self.side, self.stride, self.neighbours = side, side**axis, neighbours
        self.beyond = np.empty(neighbours.shape, np.int16)

    def smooth(
        self, values: cython.short[:, ::1], absent: cython.short, leans: cython.short[:, ::1], shift: cython.int
    ) -> np.ndarray:
        """Each site twice and its two neighbours once, shifted right. `leans` are by layer and block."""
        result = np.empty_like(values)
        smoothed: cython.short[:, ::1] = result
        with cython.nogil:
            for site in range(values.shape[0]):
                before, after = self.row_beside(values, site, 0, absent), self.row_beside(values, site, 1, absent)
                own, lean = cython.address(values[site, 0]), cython.address(leans[site // self.stride % self.side, 0])
                sums = cython.address(smoothed[site, 0])
                for block in range(values.shape[1]):
                    slope: cython.int = after[block] - before[block]
                    total: cython.int = (
                        2 * own[block] + before[block] + after[block] + (slope * lean[block] >> LEAN_BITS)
                    )
                    sums[block] = total >> shift
        return result

    def mark_peaks(
        self, values: cython.short[:, ::1], absent: cython.short, least_bend: cython.short, peaks: cython.uchar[:, ::1]
    ) -> None:
        """Marks where the values rise to a site and no further. Mere ripples bend too little."""
        with cython.nogil:
            for site in range(values.shape[0]):
                before, after = self.row_beside(values, site, 0, absent), self.row_beside(values, site, 1, absent)
                own, marks = cython.address(values[site, 0]), cython.address(peaks[site, 0])
                for block in range(values.shape[1]):
                    rose: cython.short = own[block] - before[block]
                    rise: cython.short = after[block] - own[block]
                    bent: cython.short = rise + least_bend
                    marks[block] |= (rose > 0) & (rose > bent) & (rise <= 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def row_beside(
        self, values: cython.short[:, ::1], site: cython.Py_ssize_t, is_after: cython.int, absent: cython.short
    ) -> cython.p_short:
        """That of the next site in the line, which at a face belongs to the neighbouring blocks."""
        step, count = self.stride * (2 * is_after - 1), values.shape[1]
        if site // self.stride % self.side != is_after * (self.side - 1):
            return cython.address(values[site + step, 0])
        face = cython.address(values[site - step * (self.side - 1), 0])
        rows, gathered = cython.address(self.neighbours[is_after, 0]), cython.address(self.beyond[is_after, 0])
        for block in range(count):
            value = face[min(rows[block], count - 1)]
            gathered[block] = value if rows[block] < count else absent
        return gathered
