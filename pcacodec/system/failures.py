"""Any exception as one line."""

from pcacodec.errors import PcacodecError


def describe(failure: BaseException) -> str:
    if isinstance(failure, MemoryError):
        return "out of memory"
    if isinstance(failure, PcacodecError):
        return str(failure)
    if isinstance(failure, OSError) and failure.strerror:
        return f"{failure.filename}: {failure.strerror}" if failure.filename else failure.strerror
    return f"{type(failure).__name__}: {failure}"
