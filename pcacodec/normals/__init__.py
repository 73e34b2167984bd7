"""Lossy normals. This module finds them, and `coder.py` codes them."""

import re

import numpy as np

ARITHMETICS = (1,)  # that it can decode. It encodes with the last.
NORMAL_NAMES = (("nx", "ny", "nz"), ("normalx", "normaly", "normalz"))


def find_normals(dtype: np.dtype) -> tuple[str, ...]:
    """The three properties that hold a normal, or none: nx, normal_x, NormalX and so on, in any case."""
    by_spelling = {spelling(name): name for name in reversed(dtype.names or ())}
    for wanted in NORMAL_NAMES:
        if all(name in by_spelling for name in wanted):
            return tuple(by_spelling[name] for name in wanted)
    return ()


def spelling(name: str) -> str:
    """The same for names that differ only in case, blanks and underscores."""
    return re.sub(r"[\s_]", "", name.lower())
