"""Settings for the whole process, which a program may make and a library may not."""

import ctypes
import gc
import os
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
LARGEST_HEAP_BLOCK = 32 << 20  # the most that glibc allows; larger blocks are mapped afresh each time
FREE_HEAP_TO_KEEP = 256 << 20
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def tune_for_coding() -> None:
    """Call it before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tiles share out the cores, and BLAS's pool is slow to start
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)  # imports make many objects and no garbage
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Each tile reuses the memory that the last one freed, in place of faulting in new pages.
        mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK)
        mallopt(M_TRIM_THRESHOLD, FREE_HEAP_TO_KEEP)
        # One arena lets any thread reuse it, and spares 64 MB of address space a thread. Threads do not queue for its
        # lock: the kernels' memory is numpy arrays, which are allocated under the GIL anyway.
        mallopt(M_ARENA_MAX, 1)
