"""Encoding and decoding as jobs: what to do with one file, in a form that can be sent to another process."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pcacodec import __version__, api, formats
from pcacodec.colour import load_model
from pcacodec.errors import StreamError
from pcacodec.options import Options
from pcacodec.stream.container import MAGIC
from pcacodec.summary import Summary
from pcacodec.system.output import Target

SUFFIX = ".pcac"
ORIGIN = "user.pcacodec.origin"  # the extended attribute that says what a decoded file was made from


@dataclass(frozen=True)
class Encoding:
    options: Options

    verb = "Encoding"
    wanted = "point clouds (.ply, .las, .laz, .pcd)"
    large_bytes = 64 << 20  # an input that makes many tiles
    writes_text = False
    geometry = None

    def run(self, source: formats.Origin, target: Target, **how: Any) -> Summary:
        return api.encode_file(source, target, **how, **asdict(self.options))

    def prepare(self) -> None:
        """Loads the model, so that a folder hears once of missing weights or packages, and not for each file."""
        load_model(self.options.model, self.options.preset, self.options.weights, device=self.options.device)

    def accepts(self, source: Path) -> bool:
        return source.suffix.lower() in formats.EXTENSIONS

    def output_name(self, source: Path) -> str:
        return source.name + SUFFIX

    def for_file(self, _name: Path) -> "Encoding":
        return self

    def uses_torch(self, _source: Path) -> bool:
        return self.options.model == "sparsepcac" and not self.options.lossless

    def remember(self, source: Path, target: Path, summary: Summary) -> None:
        """A stream records its own origin."""

    def existing(self, source: Path, target: Path, **_how: Any) -> Summary | None:
        """What `target` holds, if it is what this job makes of `source`."""
        with suppress(StreamError):
            if api.came_from(target, source, **asdict(self.options)):
                info = api.info(target)
                return Summary(info, info.points)
        return None


@dataclass(frozen=True)
class Decoding:
    geometry: Path | None
    ascii: bool
    box: tuple[float, ...] | None
    level: int
    weights: Path | None
    device: str | None

    verb = "Decoding"
    wanted = "pcacodec streams"
    large_bytes = 8 << 20

    @property
    def writes_text(self) -> bool:
        return self.ascii

    def run(self, source: formats.Origin, target: Target, **how: Any) -> Summary:
        return api.decode_file(source, target, **how, **asdict(self))

    def prepare(self) -> None:
        """Each stream names its own model."""

    def accepts(self, source: Path) -> bool:
        if source.suffix.lower() == SUFFIX:
            return True
        with suppress(OSError), source.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
        return False

    def output_name(self, source: Path) -> str:
        """scan.ply.pcac gives scan.ply. A stream under any other name takes the extension of its source's format."""
        if Path(source.stem).suffix.lower() in formats.EXTENSIONS:
            return source.stem
        return f"{source.stem}.{api.info(source).source_format}"

    def for_file(self, name: Path) -> "Decoding":
        """A folder of reference clouds mirrors the output folder."""
        return replace(self, geometry=self.geometry / name) if self.geometry and self.geometry.is_dir() else self

    def uses_torch(self, source: Path) -> bool:
        with suppress(StreamError, OSError):
            return api.info(source, check=False).model == "sparsepcac"
        return False

    def remember(self, source: Path, target: Path, summary: Summary) -> None:
        """Spares a later run the decoding in `existing`, where the file system has extended attributes."""
        with suppress(OSError, AttributeError):
            os.setxattr(target, ORIGIN, b"%b %d" % (self._origin(source, target), summary.points))

    def existing(self, source: Path, target: Path, **how: Any) -> Summary | None:
        """What `target` holds, if it is what this job makes of `source`."""
        import hashlib
        import tempfile

        with suppress(OSError, AttributeError):
            origin, _, points = os.getxattr(target, ORIGIN).rpartition(b" ")
            if origin == self._origin(source, target):
                return Summary(api.info(source), int(points))
        with tempfile.TemporaryDirectory(prefix=".pcacodec-", dir=target.parent) as folder:
            summary = self.run(source, Path(folder, target.name), **how)
            with open(Path(folder, target.name), "rb") as fresh, open(target, "rb") as old:
                same = hashlib.file_digest(fresh, "sha256").digest() == hashlib.file_digest(old, "sha256").digest()
        return summary if same else None

    def _origin(self, source: Path, target: Path) -> bytes:
        *inputs, output = map(os.stat, (source, self.geometry or source, target))
        files = [(each.st_ino, each.st_size, each.st_ctime_ns) for each in inputs], output.st_size, output.st_mtime_ns
        return repr((__version__, self.ascii, self.box, self.level, files)).encode()


Job = Encoding | Decoding
