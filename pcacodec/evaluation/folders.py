"""The clouds in a folder, and their decoded files or streams in another."""

from collections import Counter
from pathlib import Path

from pcacodec import formats
from pcacodec.batch.jobs import STREAM_SUFFIX
from pcacodec.errors import InputError
from pcacodec.sequence.sources import natural_order
from pcacodec.system.folders import walk


def clouds_in(folder: Path) -> dict[str, Path]:
    """Relative paths in natural order, by name: the path without its extension, unless two would then share it."""
    paths = [path for path in walk(folder) if path.suffix.lower() in formats.EXTENSIONS]
    if not paths:
        raise InputError(f"{folder} holds no PLY, PCD, LAS or LAZ files")
    paths.sort(key=lambda path: [natural_order(part) for part in path.parts])
    stems = Counter(path.with_suffix("") for path in paths)
    return {(path.with_suffix("") if stems[path.with_suffix("")] == 1 else path).as_posix(): path for path in paths}


def decoded_file(folder: Path, relative: Path, reference: Path) -> Path:
    """The file of the reference's relative name, or else its stream, which may also lie beside the reference."""
    cloud, stream = folder / relative, folder / f"{relative}{STREAM_SUFFIX}"
    if not cloud.exists():  # COPC is decoded under a plain name
        cloud = cloud.with_name(formats.writable_name(cloud.name))
    has_own_cloud = cloud.exists() and cloud.parent.resolve() != reference.parent.resolve()
    return regular_file(stream if stream.exists() and not has_own_cloud else cloud)


def regular_file(path: Path) -> Path:
    """Refuses a pipe or a device that was found in a folder: reading it could wait for ever."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    return path
