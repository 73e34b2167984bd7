"""What the sections share: the clouds, the settings, and timed processes."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcacodec import api, formats
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.core.morton import to_keys
from pcacodec.errors import InputError, PcacodecError
from pcacodec.evaluation.distances import is_voxelised
from pcacodec.evaluation.measures import WITHOUT_D2
from pcacodec.evaluation.psnr import PEAK, levels_of, scale_of
from pcacodec.evaluation.sequences import Frames
from pcacodec.evaluation.sweep import Sweep
from pcacodec.evaluation.tables import named_weights

Command = Sequence[object]
Steps = tuple[Command, Command]  # to encode and to decode

KEY_BITS_A_LEVEL = 3
SOLID_CHILDREN = 3.3  # a gapless surface has nearly four voxels in each occupied 2x2x2 cell; scans have fewer
# A process inherits the peak memory of the one that starts it, so a small one does the starting.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, use = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - started} {use.ru_utime + use.ru_stime} {use.ru_maxrss}")
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # the peak resident memory of the largest process


@dataclass(frozen=True)
class Subject:
    """A voxelised cloud in a PLY file."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def cloud(self) -> PointCloud:
        cloud = formats.read(self.path)
        if cloud.rgb is None or not len(cloud) or not is_voxelised(cloud.xyz):
            raise InputError(f"{self.path}: the benchmark needs coloured, voxelised clouds; give others with `native`")
        return cloud

    @cached_property
    def keys(self) -> np.ndarray:
        return to_keys(self.cloud.xyz)

    @cached_property
    def kind(self) -> str:
        parents = 1 + np.count_nonzero(np.diff(np.sort(self.keys >> KEY_BITS_A_LEVEL)))
        return "solid" if len(self.keys) > SOLID_CHILDREN * parents else "scan"

    def crop(self, count: int, path: Path, start: float = 0.5) -> "Subject":
        """Writes `count` points that lie together, from the fraction `start` of the way through the octree."""
        first = int(start * max(len(self.keys) - count, 0))
        formats.write(path, PointCloud(self.cloud.points[self._order[first : first + count]]))
        return Subject(path)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.keys)


@dataclass(frozen=True)
class Bench:
    """One section's clouds and settings, and the ways in which it runs the codec."""

    subjects: list[Subject]
    native: list[Path]
    sequences: list[Path]  # folders of frames
    scratch: Path
    tmc3: Path | None
    draco: Sequence[Path]  # its encoder and its decoder
    presets: Sequence[str]
    weights: Path | None
    repeats: int
    large_points: Sequence[int]
    folder_files: int
    plot: Path | None  # where the section's plot goes
    working_on: Callable[[str], None]
    sweeps: dict[str, Sweep]  # those made so far, which later sections may need too
    used_weights: dict[str, dict[str, str]] = field(default_factory=dict)  # digests, by the setting that used them

    def largest(self, kind: str | None = None) -> list[Subject]:
        """The clouds of this kind, or all if there are none, from the largest down."""
        subjects = [subject for subject in self.subjects if subject.kind == kind] or self.subjects
        return sorted(subjects, key=lambda subject: -len(subject.cloud))

    def encode(self, cloud: PointCloud, **options: Any) -> bytes:
        stream = api.encode(cloud, weights=self.weights, **options)
        self.note_weights(stream)
        return stream

    def sweep(self, name: str, source: PointCloud | Frames, rates: Sequence[int], **options: Any) -> Sweep:
        """`options` are those of `Sweep`."""
        key = f"{name} {rates} {options}"
        if key not in self.sweeps:
            self.sweeps[key] = sweep = Sweep(source, request=WITHOUT_D2, weights=self.weights, **options)
            for rate in rates:
                self.working_on(f"{name}, {sweep.label}, rate {rate}")
                sweep.measure(rate)
        sweep = self.sweeps[key]
        for point in sweep.rate_points:
            self.used_weights.setdefault(sweep.coder, {}).update(point.trip.weights)
        return sweep

    def note_weights(self, stream: bytes | Path) -> None:
        info = api.info(stream, check=False)
        self.used_weights[f"{'lossless' if info.lossless else info.model} {info.preset}"] = info.weights

    def weights_in_words(self) -> str:
        settings = (f"{setting}: {named_weights(digests)}" for setting, digests in self.used_weights.items() if digests)
        return f"Weights of {'; '.join(settings)}."

    def command(self, *arguments: object) -> Command:
        """A whole process of our own program."""
        weights = ["--weights", self.weights] if self.weights else []
        return [sys.executable, "-P", "-m", "pcacodec", *arguments, "-q", "-f", *weights]

    def alternate(self, *commands: Command) -> list[Cost]:
        """The median cost of each command, run in turns so that all meet the same machine."""
        rounds = [[run(command)[0] for command in commands] for _ in range(self.repeats)]
        return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def in_8_bits(cloud: PointCloud) -> np.ndarray:
    """The colours of a coloured cloud, for a codec that knows no other depth."""
    rgb = cloud.rgb
    assert rgb is not None
    levels = np.nan_to_num(levels_of(rgb, scale_of(ChunkedCloud.of(cloud))))
    return np.rint(levels).clip(0, PEAK).astype(np.uint8)


def run(command: Command) -> tuple[Cost, str]:
    """The cost of a whole process, and what it printed."""
    words = [str(word) for word in command]
    environment = {name: value for name, value in os.environ.items() if name != "PCACODEC_MODEL"}
    launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, *words]
    done = subprocess.run(launch, capture_output=True, text=True, errors="replace", env=environment)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    if done.returncode:
        last_words = (done.stderr.strip() or output.strip()).rpartition("\n")[2]
        raise PcacodecError(f"{' '.join(words)} failed: {last_words}")
    wall, cpu, peak = map(float, figures.split())
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    return Cost(wall, cpu, peak_bytes / 1e6), output
