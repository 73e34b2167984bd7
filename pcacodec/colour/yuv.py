# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type"
"""Full-range BT.709, as MPEG's pc_error has it. BLAS and LAPACK are avoided: they round differently by CPU."""

import cython
import numpy as np

BT709 = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])
CHROMA_ZERO = 128
_COFACTORS = np.cross(BT709[[1, 2, 0]], BT709[[2, 0, 1]])
_DETERMINANT = (BT709[0] * _COFACTORS[0]).cumsum()[2]  # unlike sum(), cumsum() fixes the order of the additions
_INVERSE = _COFACTORS.T / _DETERMINANT


def to_yuv(rgb: np.ndarray) -> np.ndarray:
    """(n, 3) colours as float32, with chroma around 128."""
    return _convert(rgb, BT709, np.array([0, CHROMA_ZERO, CHROMA_ZERO]))


def to_rgb(yuv: np.ndarray) -> np.ndarray:
    return _convert(yuv, _INVERSE, -CHROMA_ZERO * (_INVERSE[:, 1] + _INVERSE[:, 2]))


def _convert(colours: np.ndarray, matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """matrix @ colour + offset for each colour, in float32 and in a fixed order."""
    source: cython.const[cython.float][:, ::1] = np.ascontiguousarray(colours, np.float32)
    m: cython.float[:, ::1] = np.column_stack([matrix, offset]).astype(np.float32, order="C")
    result = np.empty((len(colours), 3), np.float32)
    out: cython.float[:, ::1] = result
    with cython.nogil:
        for i in range(out.shape[0]):
            for c in range(3):
                out[i, c] = m[c, 0] * source[i, 0] + m[c, 1] * source[i, 1] + m[c, 2] * source[i, 2] + m[c, 3]
    return result
