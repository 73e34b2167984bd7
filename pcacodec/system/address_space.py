"""The limit that `ulimit -v` or `ulimit -d` sets on a process's memory, as batch systems do. Linux only."""

import sys

if sys.platform == "linux":
    import resource  # now, since there may be no room to load it when it is needed

LARGEST_HIDDEN_REQUEST = 40 << 20  # the bytes of a library or its buffer, whose refusal raises no MemoryError


def memory_limit() -> int | None:
    """In bytes."""
    return min(_limits().values(), default=None)


def is_near_limit(margin: int, process: int | str = "self") -> bool:
    """Whether this process, or a child of it, is, or has been, within `margin` bytes of a limit."""
    limits = _limits()
    if not limits:
        return False
    with open(f"/proc/{process}/status", "rb") as status:
        kilobytes = {fields[0]: fields[1] for fields in map(bytes.split, status) if fields[-1] == b"kB"}
    return any(1024 * int(kilobytes.get(label, 0)) + margin > limit for label, limit in limits.items())


def _limits() -> dict[bytes, int]:
    """The limits that are set, under the label of the line in /proc/self/status that each applies to."""
    if sys.platform != "linux":
        return {}
    kinds = {b"VmPeak:": resource.RLIMIT_AS, b"VmData:": resource.RLIMIT_DATA}
    limits = {label: resource.getrlimit(kind)[0] for label, kind in kinds.items()}
    return {label: limit for label, limit in limits.items() if limit != resource.RLIM_INFINITY}
