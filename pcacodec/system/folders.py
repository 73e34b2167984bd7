"""Listing a tree of folders."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pcacodec.system.output import TEMPORARY_PREFIX

# macOS leaves a ._NAME beside each file on drives and in archives.
IGNORED_PREFIXES = ("._", TEMPORARY_PREFIX)


def walk(folder: Path, on_error: Callable[[OSError], None] | None = None, skip: Path | None = None) -> list[Path]:
    """The files under `folder` and not under `skip`, relative to `folder` and sorted.

    Links to folders are followed, unless they lead back. A folder that cannot be listed goes to `on_error`, or raises.
    """
    skipped = os.path.realpath(skip) if skip else None

    def files(relative: Path, ancestors: tuple[str, ...]) -> Iterator[Path]:
        real = os.path.realpath(folder / relative)
        if real in ancestors or real == skipped:
            return
        try:
            names = sorted(os.listdir(folder / relative))
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            return
        for name in names:
            if name.startswith(IGNORED_PREFIXES):
                continue
            if os.path.isdir(folder / relative / name):
                yield from files(relative / name, (*ancestors, real))
            else:
                yield relative / name

    return list(files(Path(), ()))
