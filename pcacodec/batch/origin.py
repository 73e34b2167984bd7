"""Whether a decoded file was made from a stream. Unlike a stream, a PLY or LAS file has no place to say so."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pcacodec import api
from pcacodec.summary import Summary
from pcacodec.system.output import TEMPORARY_PREFIX

ATTRIBUTE = "user.pcacodec.origin"  # an extended attribute: the origin, a space, and the number of points
NO_EFFECT_ON_OUTPUT = ("device", "weights", "max_memory")  # every other option is part of the origin


def record(source: Path, target: Path, options: dict[str, Any], summary: Summary) -> None:
    """Spares a later run the decoding, where the system and the file system have extended attributes."""
    with suppress(OSError, AttributeError):
        os.setxattr(target, ATTRIBUTE, f"{_origin(source, target, options)} {summary.points}".encode())


def read_record(source: Path, target: Path, options: dict[str, Any]) -> Summary | None:
    """What `target` holds, if its record names these files, as they now are, and these options."""
    with suppress(OSError, AttributeError, ValueError):
        origin, _, points = os.getxattr(target, ATTRIBUTE).decode().rpartition(" ")
        if origin == _origin(source, target, options):
            return Summary(api.info(source), int(points))
    return None


def decode_and_compare(source: Path, target: Path, options: dict[str, Any], how: dict[str, Any]) -> Summary | None:
    """What `target` holds, if decoding `source` gives the same file again."""
    import filecmp
    import tempfile

    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=target.parent) as folder:
        fresh = Path(folder, target.name)
        summary = api.decode_file(source, fresh, **how, **options)
        return summary if filecmp.cmp(fresh, target, shallow=False) else None


def _origin(source: Path, target: Path, options: dict[str, Any]) -> str:
    return repr((_chosen(options), _file_stamps(source, target, options)))


def _chosen(options: dict[str, Any]) -> dict[str, Any]:
    """The options that shape the output. One that is off is left out, so that a new option outdates no record."""
    shaping = sorted(options.keys() - {*NO_EFFECT_ON_OUTPUT, "geometry"})  # the file stamps cover the geometry
    return {name: options[name] for name in shaping if not _is_off(options[name])}


def _is_off(value: object) -> bool:
    return value is None or (isinstance(value, int) and value == 0)


def _file_stamps(source: Path, target: Path, options: dict[str, Any]) -> tuple[object, ...]:
    """What changes when the stream, the reference cloud or the output is replaced or edited."""
    inputs = [os.stat(source), os.stat(options.get("geometry") or source)]
    output = os.stat(target)  # writing the record changes its ctime
    return [(each.st_ino, each.st_size, each.st_ctime_ns) for each in inputs], output.st_size, output.st_mtime_ns
