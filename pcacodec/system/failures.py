"""Any exception as one line."""

import errno
from collections.abc import Iterator

from pcacodec.errors import PcacodecError
from pcacodec.system.address_space import LARGEST_HIDDEN_REQUEST, is_near_limit, memory_limit

OUT_OF_MEMORY = "out of memory"
NO_THREAD = "can't start new thread"  # Python's words, in a plain RuntimeError
# What Python, the dynamic loader and torch say in place of raising MemoryError.
SIGNS_OF_NO_MEMORY = (NO_THREAD, "failed to map segment", "cannot map zero-fill pages", "allocate memory", "bad_alloc")


def describe(failure: BaseException) -> str:
    if is_out_of_memory(failure):
        return OUT_OF_MEMORY
    if isinstance(failure, PcacodecError):
        return str(failure)
    if isinstance(failure, OSError) and failure.strerror:
        return f"{failure.filename}: {failure.strerror}" if failure.filename else failure.strerror
    if str(failure) == NO_THREAD:
        return "cannot start a thread: the system is out of memory, or allows no more processes"
    return f"{type(failure).__name__}: {failure}"


def is_bug(failure: BaseException) -> bool:
    """Whether neither the user's request nor the state of the system explains it."""
    return not (isinstance(failure, PcacodecError | OSError) or str(failure) == NO_THREAD or is_out_of_memory(failure))


def is_out_of_memory(failure: BaseException) -> bool:
    """Libraries report a refused allocation in many ways, and some only by failing oddly later on."""
    for cause in _causes(failure):
        if isinstance(cause, MemoryError) or (isinstance(cause, OSError) and cause.errno == errno.ENOMEM):
            return True
        is_foreign = not isinstance(cause, PcacodecError)
        if is_foreign and memory_limit() and any(sign in str(cause) for sign in SIGNS_OF_NO_MEMORY):
            return True
    is_unexplained = not isinstance(failure, PcacodecError | OSError | ModuleNotFoundError)
    return is_unexplained and is_near_limit(LARGEST_HIDDEN_REQUEST)


def _causes(failure: BaseException | None) -> Iterator[BaseException]:
    """The failure, the one during which it arose, and so on."""
    while failure is not None:
        yield failure
        failure = failure.__context__
