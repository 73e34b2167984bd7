"""An output that outlasts a stopped run as a hidden file, from which the next run can go on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pcacodec.errors import OutputError
from pcacodec.system.disk import sync_file, sync_folder
from pcacodec.system.output import TEMPORARY_PREFIX, publish, raise_write_error

MOST_NAME_BYTES = 200  # of the output's name within the hidden one's, which must stay under 255


@contextmanager
def resumable_output(target: str | os.PathLike[str], overwrite: bool) -> Iterator[BinaryIO]:
    """As `atomic_output`, but the file holds what an earlier run left, and stays if the block fails after writing."""
    path = Path(os.path.realpath(target))
    name = os.fsdecode(os.fsencode(path.name)[:MOST_NAME_BYTES])
    partial = path.with_name(f"{TEMPORARY_PREFIX}{name}.partial")
    in_block = False
    try:
        with _open_locked(partial, target) as file:
            try:
                in_block = True
                yield file
                in_block = False
            except Exception:
                if not os.fstat(file.fileno()).st_size:
                    _let_go(file)
                    partial.unlink()
                raise
            file.flush()
            sync_file(file.fileno())
            _let_go(file)
            if path.exists():
                os.chmod(partial, path.stat().st_mode & 0o777)
            publish(partial, path, overwrite)
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise_write_error(error, target, in_block)
    sync_folder(path.parent)


def _let_go(file: BinaryIO) -> None:
    """Windows cannot rename or remove an open file. Elsewhere it stays open, and so locked, until that is done."""
    if os.name != "posix":
        file.close()


def _open_locked(partial: Path, target: str | os.PathLike[str]) -> BinaryIO:
    """The name is easy to guess, so in a shared folder it may be another's link, or in use by another run."""
    if os.name != "posix":  # where there is no flock
        partial.touch()
        return partial.open("r+b")
    import fcntl

    file = os.fdopen(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise OutputError(f"{target} is being written by another process") from None
    # A run that ended just now, or was killed as it did, has given this very file the output's name.
    status = os.fstat(file.fileno())
    if partial.exists() and os.path.samestat(status, partial.stat()):
        if status.st_nlink == 1:
            return file
        partial.unlink()
    file.close()
    return _open_locked(partial, target)
