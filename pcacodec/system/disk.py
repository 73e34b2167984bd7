"""Getting files and their names onto the disk, where a power cut cannot lose them, with as little waiting as may be."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

WRITEBACK_BYTES = 1 << 20
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)  # the answers of file systems that have no such thing

_syncs_folders = ContextVar("syncs_folders", default=True)


class EarlyWriteback(io.FileIO):
    """A file whose bytes start for the disk as they are written, which leaves `sync_file` little to wait for."""

    unsent = 0

    def write(self, data: Any, /) -> int:
        count = super().write(data)
        self.unsent += count
        if self.unsent >= WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
            # On pages that are not yet written, this advice starts the writing and does not wait for it.
            os.posix_fadvise(self.fileno(), max(self.tell() - self.unsent, 0), self.unsent, os.POSIX_FADV_DONTNEED)
            self.unsent = 0
        return count


def sync_file(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def sync_folder(folder: Path) -> None:
    """Puts the names in a folder on the disk. Windows, and a folder that may not be read, offer no way to."""
    if not _syncs_folders.get():
        return
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def folders_synced_later() -> Iterator[None]:
    """`sync_folder` does nothing within the block. For a caller that writes many files, and then syncs just once."""
    token = _syncs_folders.set(False)
    try:
        yield
    finally:
        _syncs_folders.reset(token)
