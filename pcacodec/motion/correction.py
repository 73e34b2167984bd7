# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""The coded part of the motion. Geometry cannot show how a smooth surface slides along itself, but its colours do.

The correction is a sum of fields, from large cubes to small. Their vectors are whole cells, and mostly zero.
"""

from collections.abc import Callable

import cython
import numpy as np
from cython.cimports.pcacodec.core.bits import NUMBER_CONTEXTS, Bits

from pcacodec.motion.field import Field

HEIGHTS = (6, 5)  # of the layers' cubes
MAX_INDEX = cython.declare(cython.ulonglong, 255)


def code_correction(bits: Bits, field: Field, choose: Callable[[Field], np.ndarray] | None = None) -> None:
    """Corrects `field` in place. An encoder's `choose` gives the (nodes, 3) indices of each layer in turn."""
    moves: cython.uint[::1] = np.zeros(4, np.uint32)
    sizes: cython.uint[:, ::1] = np.zeros((2, NUMBER_CONTEXTS), np.uint32)
    for height in HEIGHTS:
        if height < field.height:
            break
        layer = Field(field.cubes, field.height, height)
        indices = np.zeros(layer.vectors.shape, np.int32) if choose is None else choose(layer)
        if bits.code(int(indices.any()), 0):
            np.asarray(moves)[:] = 0
            _code_indices(bits, layer.links(), indices, moves, sizes)
            layer.vectors = indices.astype(np.float32)
            field.add(layer)


def _code_indices(
    bits: Bits,
    links: cython.int[:, ::1],
    indices: cython.int[:, ::1],
    moves: cython.uint[::1],
    sizes: cython.uint[:, ::1],
) -> None:
    """Writes or reads one layer. `moves` and `sizes` are adaptive contexts."""
    with cython.nogil:
        for node in range(indices.shape[0]):
            moving_neighbours: cython.int = 0
            for axis in range(3):
                earlier = links[node, 2 * axis]
                if earlier >= 0:
                    moving_neighbours += indices[earlier, 0] | indices[earlier, 1] | indices[earlier, 2] != 0
            index = cython.address(indices[node, 0])
            if not bits.code_adaptive(index[0] | index[1] | index[2] != 0, cython.address(moves[moving_neighbours])):
                continue
            for axis in range(3):
                least: cython.int = axis == 2 and index[0] | index[1] == 0  # one of the three is not zero
                size = bits.code_number(abs(index[axis]) - least, cython.address(sizes[least, 0]))
                magnitude: cython.int = min(size, MAX_INDEX) + least
                index[axis] = -magnitude if magnitude and bits.code(index[axis] < 0, 0) else magnitude
