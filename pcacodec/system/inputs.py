"""Inputs that can be read more than once, whatever they came from."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

Origin = str | os.PathLike[str] | bytes | BinaryIO

START_BYTES = 4096  # enough to tell what kind of file an input is


@contextmanager
def seekable_input(origin: Origin, is_expected: Callable[[bytes], object]) -> Iterator[BinaryIO]:
    """A seekable file whose first byte is the input's.

    A pipe is copied to a temporary file. If `is_expected` rejects its first bytes, only those are copied: the caller
    will refuse them, and an endless pipe of something else must not fill the disk.
    """
    if isinstance(origin, bytes | bytearray | memoryview):
        yield io.BytesIO(origin)
    elif isinstance(origin, str | os.PathLike):
        with open(origin, "rb") as file, seekable_input(file, is_expected) as seekable:
            yield seekable
    elif origin.seekable() and origin.tell() == 0:
        yield origin
    else:
        import shutil
        import tempfile

        start = origin.read(START_BYTES)
        with tempfile.TemporaryFile() as copy:
            copy.write(start)
            if is_expected(start):
                shutil.copyfileobj(origin, copy)
            copy.seek(0)
            yield cast(BinaryIO, copy)
