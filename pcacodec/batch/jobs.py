"""Encoding and decoding as jobs: what to do with each file, in a form that can be sent to another process.

A job hands its options to the API as they came, so a new option needs no change here.
"""

import inspect
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from pcacodec import api, formats
from pcacodec.colour import REGISTRY, load_model
from pcacodec.errors import StreamError
from pcacodec.options import Options
from pcacodec.stream.container import MAGIC
from pcacodec.summary import Summary
from pcacodec.system.inputs import Origin
from pcacodec.system.output import Target

STREAM_SUFFIX = ".pcac"
PATH_OPTIONS = ("weights", "geometry")


class Job(ABC):
    """Where a method takes `how`, that is the API's `overwrite`, `threads`, `executor` and `progress`."""

    activity: ClassVar[str]  # its name in a progress display
    wanted: ClassVar[str]  # the files that it takes, in words
    large_bytes: ClassVar[int]  # the size from which an input has enough tiles for many cores

    def __init__(self, **options: Any) -> None:
        self.options = options
        for name in PATH_OPTIONS:
            if options.get(name) is not None:
                options[name] = Path(options[name]).absolute()  # a cluster's workers have other working folders

    @property
    def geometry(self) -> Path | None:
        """The cloud with the positions, which is an input too."""
        return self.options.get("geometry")

    def for_output(self, name: Path) -> "Job":
        """The job for the output of this relative name. A folder of reference clouds mirrors the output folder."""
        if self.geometry and self.geometry.is_dir():
            return type(self)(**self.options | {"geometry": self.geometry / name})
        return self

    @abstractmethod
    def check_model(self) -> None:
        """Fails if weights or packages are missing, so that a folder hears of it once and not for each file."""

    @abstractmethod
    def accepts(self, source: Path) -> bool:
        """Whether this file of a folder is an input."""

    @abstractmethod
    def output_name(self, source: Path) -> str: ...

    @abstractmethod
    def uses_torch(self, source: Path) -> bool: ...

    @abstractmethod
    def run(self, source: Origin, target: Target, **how: Any) -> Summary: ...

    @abstractmethod
    def record_origin(self, source: Path, target: Path, summary: Summary) -> None:
        """Leaves with a new output what `recognise` needs in a later run."""

    @abstractmethod
    def recognise(self, source: Path, target: Path, **how: Any) -> Summary | None:
        """What the existing `target` holds, if it is what this job makes of `source`."""


class Encoding(Job):
    activity = "Encoding"
    wanted = "point clouds (.ply, .las, .laz, .pcd)"
    large_bytes = 64 << 20

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.checked = Options(**self.options)

    def check_model(self) -> None:
        load_model(self.checked.model, self.checked.preset, self.checked.weights, device=self.checked.device)

    def accepts(self, source: Path) -> bool:
        return source.suffix.lower() in formats.EXTENSIONS

    def output_name(self, source: Path) -> str:
        return source.name + STREAM_SUFFIX

    def uses_torch(self, source: Path) -> bool:
        return self.checked.uses_torch

    def run(self, source: Origin, target: Target, **how: Any) -> Summary:
        return api.encode_file(source, target, **how, **self.options)

    def record_origin(self, source: Path, target: Path, summary: Summary) -> None:
        """A stream's header holds its origin."""

    def recognise(self, source: Path, target: Path, **how: Any) -> Summary | None:
        with suppress(StreamError):
            if api.came_from(target, source, **self.options):
                info = api.info(target)
                return Summary(info, info.source_points)
        return None


class Decoding(Job):
    activity = "Decoding"
    wanted = "pcacodec streams"
    large_bytes = 8 << 20

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        inspect.signature(api.decode_file).bind_partial(**options)  # an unknown name fails here, not for each file

    def check_model(self) -> None:
        """Each stream names its own model."""

    def accepts(self, source: Path) -> bool:
        if source.suffix.lower() == STREAM_SUFFIX:
            return True
        with suppress(OSError), source.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
        return False

    def output_name(self, source: Path) -> str:
        """scan.ply.pcac gives scan.ply. A stream under any other name takes the extension of its source's format."""
        if Path(source.stem).suffix.lower() in formats.EXTENSIONS:
            return formats.writable_name(source.stem)
        return formats.writable_name(f"{source.stem}.{api.info(source).source_format}")

    def uses_torch(self, source: Path) -> bool:
        with suppress(StreamError, OSError):
            return REGISTRY[api.info(source, check=False).model].uses_torch
        return False

    def run(self, source: Origin, target: Target, **how: Any) -> Summary:
        return api.decode_file(source, target, **how, **self.options)

    def record_origin(self, source: Path, target: Path, summary: Summary) -> None:
        from pcacodec.batch import origin

        origin.record(source, target, self.options, summary)

    def recognise(self, source: Path, target: Path, **how: Any) -> Summary | None:
        from pcacodec.batch import origin

        recorded = origin.read_record(source, target, self.options)
        return recorded or origin.decode_and_compare(source, target, self.options, how)
