"""Settings for the whole process, which a program may make and a library may not."""

import ctypes
import gc
import os
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_for_coding() -> None:
    """Call it before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tiles share out the cores, and BLAS's pool is slow to start
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Each tile reuses the memory that the last one freed, in place of faulting in new pages.
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 256 << 20)
        mallopt(M_ARENA_MAX, 1)
