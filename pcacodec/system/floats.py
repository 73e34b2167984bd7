# cython: language_level=3
# mypy: disable-error-code="valid-type"
"""The floating-point rules under which the codec runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import cython
import numpy as np
from cython.cimports.pcacodec.system.floats import FE_DFL_ENV, fegetenv, fenv_t, fesetenv


@contextmanager
def standard_floats() -> Iterator[None]:
    """A context, or a decorator, in which this thread rounds to nearest, keeps subnormals, and warns of nothing.

    A host can have set other rules: `torch.set_flush_denormal` does, and so does loading a library that was built with
    -ffast-math. Streams depend on the standard ones. NaN, infinity and overflow are ordinary data to the codec.
    """
    host_rules = cython.declare(fenv_t)
    fegetenv(cython.address(host_rules))
    fesetenv(FE_DFL_ENV)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        fesetenv(cython.address(host_rules))
