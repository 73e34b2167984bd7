# cython: language_level=3
# mypy: disable-error-code="valid-type"
"""The colour space that lossy coding works in. A matrix product in BLAS would round differently from CPU to CPU."""

import cython
import numpy as np

# BT.709, with chroma around 128. Both ways are written out, since an inverse would depend on the machine.
TO_YUV = [[0.2126, 0.7152, 0.0722, 0], [-0.114572, -0.385428, 0.5, 128], [0.5, -0.454153, -0.045847, 128]]
TO_RGB = [[1, 0, 1.5748, -201.5744], [1, -0.187324, -0.468124, 83.897344], [1, 1.8556, 0, -237.5168]]


def convert(colours: np.ndarray, matrix: list) -> np.ndarray:
    """(n, 3) colours through an affine map, in float32."""
    source: cython.const[cython.float][:, ::1] = np.ascontiguousarray(colours, np.float32)
    m: cython.float[:, ::1] = np.array(matrix, np.float32)
    result = np.empty((len(colours), 3), np.float32)
    out: cython.float[:, ::1] = result
    i: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for i in range(out.shape[0]):
            for c in range(3):
                out[i, c] = m[c, 0] * source[i, 0] + m[c, 1] * source[i, 1] + m[c, 2] * source[i, 2] + m[c, 3]
    return result
