"""Outputs that appear whole or not at all, and never in place of an input."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn, TypeGuard

from pcacodec.errors import OutputError
from pcacodec.system.disk import EarlyWriteback, sync_file, sync_folder

Target = str | os.PathLike[str] | BinaryIO

TEMPORARY_PREFIX = ".pcacodec-"  # of every file or folder that is made beside an output
_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_claimed: set[Path] = set()  # see claim_output


def check_output(target: Target, overwrite: bool, *inputs: object) -> None:
    """Refuses, before any slow work, an output that cannot be written or would destroy something.

    Those of `inputs` that are paths or open files are protected even with `overwrite`.
    """
    if any(is_same_file(target, each) for each in inputs):
        raise OutputError(f"{_name_of(target)} is also an input: name another output")
    if not is_file_path(target):
        return
    try:
        mode = os.stat(target).st_mode
    except FileNotFoundError:
        folder = Path(target).parent
        if not folder.is_dir():
            raise OutputError(f"cannot write {target}: there is no folder {folder}") from None
        return
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror}") from error
    if stat.S_ISDIR(mode):
        raise OutputError(f"{target} is a folder: name a file")
    if not overwrite:
        raise _already_exists(target)


def claim_output(path: Path, overwrite: bool, *inputs: object) -> None:
    """`check_output`, for a command whose output is written by code that knows nothing of `overwrite`.

    Without `overwrite`, this process's next `atomic_output` at `path` fails if another has put a file there first.
    """
    check_output(path, overwrite, *inputs)
    if overwrite:
        _claimed.discard(Path(os.path.realpath(path)))
    else:
        _claimed.add(Path(os.path.realpath(path)))


@contextmanager
def atomic_output(target: Target, overwrite: bool = True) -> Iterator[BinaryIO]:
    """An empty file to write, seek and read back. It reaches `target` only if the block ends without an error.

    A path gets the file in one step, once its bytes are on the disk. Without `overwrite` that step fails if the path
    is taken, even by a file that appeared while the block ran. A replaced file keeps its permissions, and a symbolic
    link keeps pointing at it. A device, a pipe or an open file is sent a copy at the end.
    """
    in_block = False
    try:
        with _published(Path(os.path.realpath(target)), overwrite) if is_file_path(target) else _copied(target) as file:
            in_block = True
            yield file
            in_block = False
    except OSError as error:
        raise_write_error(error, target, in_block)


def raise_write_error(error: OSError, target: Target, in_block: bool) -> NoReturn:
    """Raises what the user should hear of a failure to write `target`, or of one in the block that fills it."""
    if isinstance(error, BrokenPipeError) or (in_block and error.errno not in _NO_ROOM):
        raise error  # the reader left, or the block failed on some other file
    if isinstance(error, FileExistsError):
        raise _already_exists(target) from None
    raise OutputError(f"cannot write {_name_of(target)}: {error.strerror}") from error


def publish(partial: Path, path: Path, overwrite: bool) -> None:
    """Gives a finished file its name, in one step. Its old name may remain too."""
    if overwrite and path not in _claimed:
        partial.replace(path)
    else:
        _rename_if_free(partial, path)
        _claimed.discard(path)


def is_device(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor: something to write into, never to replace."""
    if os.path.abspath(path).startswith(_DESCRIPTOR_PATHS):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def is_file_path(target: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether `target` is the path of an ordinary file, which need not exist yet."""
    return isinstance(target, str | os.PathLike) and not is_device(target)


def is_same_file(first: object, second: object) -> bool:
    """Whether two paths or open files are one regular file, through whatever links and descriptors."""
    if first is second and hasattr(first, "write"):
        return True  # a file in memory has no inode to compare
    identity = _identity(first)
    return identity is not None and identity == _identity(second)


def _identity(file: object) -> tuple[int, int] | None:
    """The device and inode of a regular file. Terminals and sockets have none: they are rightly read and written."""
    try:
        if isinstance(file, str | os.PathLike):
            status = os.stat(file)
        elif hasattr(file, "fileno"):
            status = os.fstat(file.fileno())
        else:
            return None
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _name_of(target: Target) -> str:
    if isinstance(target, str | os.PathLike):
        return os.fspath(target)
    name = getattr(target, "name", None)
    return name if isinstance(name, str) else "the output"


def _already_exists(target: Target) -> OutputError:
    return OutputError(f"{_name_of(target)} already exists: use `overwrite` to replace it")


@contextmanager
def _published(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A temporary file in the folder of `path`, which is given that name once the block has ended."""
    try:
        old_mode = path.stat().st_mode
    except FileNotFoundError:
        old_mode = 0
    if stat.S_ISDIR(old_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    partial = path.with_name(f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}.partial")
    try:
        unnamed = _open_unnamed(path.parent)
        with open(partial, "x+b") if unnamed is None else open(unnamed, "r+b") as file:
            if old_mode:
                os.chmod(partial if unnamed is None else unnamed, old_mode & 0o777)
            # The block gets a second handle, since some writers close what they are given.
            with io.BufferedRandom(EarlyWriteback(os.dup(file.fileno()), "r+")) as lent:
                yield lent
            sync_file(file.fileno())
            if unnamed is not None:
                # Only with a src_dir_fd does Python call linkat, which follows the link in /proc.
                os.link(f"/proc/self/fd/{unnamed}", partial, src_dir_fd=unnamed)
        publish(partial, path, overwrite)
    finally:
        with suppress(OSError):
            partial.unlink()
    sync_folder(path.parent)


def _open_unnamed(folder: Path) -> int | None:
    """A file with no name yet, of which even a killed process leaves nothing. Only Linux has them, and not on NFS."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _rename_if_free(partial: Path, path: Path) -> None:
    """Raises FileExistsError if `path` is taken. Of several processes that try at once, exactly one succeeds."""
    try:
        os.link(partial, path)
    except FileExistsError:
        raise
    except OSError:
        # FAT and many network drives have no hard links. There an empty file claims the name first.
        path.touch(exist_ok=False)
        try:
            partial.replace(path)
        except OSError:
            path.unlink()
            raise


@contextmanager
def _copied(target: Target) -> Iterator[BinaryIO]:
    """A temporary file, which is appended to `target` once the block has ended."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as spool:
        with open(os.dup(spool.fileno()), "r+b") as lent:
            yield lent
        spool.seek(0)
        with open(target, "ab") if isinstance(target, str | os.PathLike) else nullcontext(target) as destination:
            shutil.copyfileobj(spool, destination)
            destination.flush()
