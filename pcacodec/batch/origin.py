"""Whether a decoded file was made from a stream. Unlike a stream, a PLY or LAS file has no place to say so."""

import filecmp
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from pcacodec import api
from pcacodec.batch import first_release
from pcacodec.errors import OutputError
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
    try:
        recorded, _, points = os.getxattr(target, ATTRIBUTE).decode().rpartition(" ")
    except (OSError, AttributeError, UnicodeDecodeError):
        return None
    info, chosen = api.info(source), _chosen(options)
    expected = [_origin(source, target, options)]
    if first_release.could_have_decoded(info, chosen) and not first_release.may_have_damaged(info, target):
        expected.append(first_release.origin(chosen, _file_stamps(source, target, options)))
    return Summary(info, int(points)) if recorded in expected else None


def decode_and_compare(source: Path, target: Path, options: dict[str, Any], how: dict[str, Any]) -> Summary | None:
    """What `target` holds, if decoding `source` gives the same file again."""
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=target.parent) as folder:
        fresh = Path(folder, f"fresh{target.suffix}")
        summary = api.decode_file(source, fresh, **how, **options)
        if filecmp.cmp(fresh, target, shallow=False):
            return summary
        chosen = _chosen(options)
        if not first_release.could_have_decoded(summary.info, chosen):
            return None
        if first_release.has_same_content(target, fresh, summary.info, chosen):
            return Summary(summary.info, summary.points)  # the notes are about a file that was not kept
    if first_release.may_have_damaged(summary.info, target):
        raise OutputError(
            f"{target} differs from its stream, perhaps in wave packets that pcacodec 0.1.0 got wrong: "
            "delete it, or use `overwrite`"
        )
    return None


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
