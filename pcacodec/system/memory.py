"""How much memory this process can still take."""

import math
import re
from contextlib import suppress
from pathlib import Path

from pcacodec.system.address_space import memory_limit

KIB = 1024


def available_memory() -> float:
    """Bytes: the least of what is free, a container's limit and `ulimit -v`. Infinite outside Linux."""
    limits = [
        _number_in("/proc/meminfo", r"MemAvailable:\s*(\d+)") * KIB,
        _number_in("/sys/fs/cgroup/memory.max", r"(\d+)"),
        memory_limit() or math.inf,
    ]
    return min(limits)


def _number_in(path: str, pattern: str) -> float:
    with suppress(OSError):
        if found := re.search(pattern, Path(path).read_text()):
            return int(found[1])
    return math.inf
