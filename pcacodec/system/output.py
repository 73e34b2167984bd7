"""Outputs that appear whole or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pcacodec.errors import OutputError

Target = str | os.PathLike[str] | BinaryIO

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_output(target: Target) -> Iterator[BinaryIO]:
    """An empty file to write, seek and read back. It reaches `target` only if the block ends without an error.

    A file is replaced by a rename and keeps its permissions; a symbolic link keeps pointing at it. A device, a pipe
    or an open file is sent a copy at the end.
    """
    is_path = isinstance(target, str | os.PathLike)
    name = target if is_path else getattr(target, "name", "the output")
    renames = isinstance(target, str | os.PathLike) and not is_device(target)
    in_block = False
    try:
        with _renamed(Path(os.path.realpath(str(name)))) if renames else _copied(target) as file:
            in_block = True
            yield file
            in_block = False
    except OSError as error:
        if isinstance(error, BrokenPipeError) or (in_block and error.errno not in _NO_ROOM):
            raise  # the reader left, or the block failed on some other file
        raise OutputError(f"cannot write {name}: {error.strerror}") from error


def is_device(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor: something to write into, never to replace."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextmanager
def _renamed(path: Path) -> Iterator[BinaryIO]:
    try:
        old_mode = path.stat().st_mode
    except FileNotFoundError:
        old_mode = 0
    if stat.S_ISDIR(old_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    partial = path.with_name(f".pcacodec-{os.urandom(6).hex()}.partial")
    try:
        unnamed = _open_unnamed(path.parent)
        with open(partial, "x+b") if unnamed is None else open(unnamed, "r+b") as file:
            if old_mode:
                os.chmod(partial if unnamed is None else unnamed, old_mode & 0o777)
            keeper = os.dup(file.fileno())  # the block may close the file
            try:
                yield file
                file.close()
                if unnamed is not None:
                    # Only with a src_dir_fd does Python call linkat, which follows the link in /proc.
                    os.link(f"/proc/self/fd/{keeper}", partial, src_dir_fd=keeper)
            finally:
                os.close(keeper)
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _open_unnamed(folder: Path) -> int | None:
    """A file with no name yet, of which even a killed process leaves nothing. Only Linux has them, and not on NFS."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


@contextmanager
def _copied(target: Target) -> Iterator[BinaryIO]:
    import shutil
    import tempfile
    from contextlib import nullcontext

    with tempfile.TemporaryFile() as spool:
        with open(os.dup(spool.fileno()), "r+b") as file:  # the block may close the file
            yield file
        spool.seek(0)
        with open(target, "ab") if isinstance(target, str | os.PathLike) else nullcontext(target) as destination:
            shutil.copyfileobj(spool, destination)
            destination.flush()
