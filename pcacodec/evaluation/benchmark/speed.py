"""The sections on time and memory beside tmc3. They need an idle machine."""

import math
import shutil
import statistics
from collections.abc import Iterator

import pcacodec
from pcacodec import formats
from pcacodec.colour import REGISTRY
from pcacodec.evaluation.benchmark import tmc3
from pcacodec.evaluation.benchmark.bench import Bench, Cost, Steps, Subject
from pcacodec.evaluation.sweep import timed
from pcacodec.evaluation.tables import figure, markdown

SMALL_POINTS = 10_000
FRAMES = 8
ODD_UNIT = 997  # a prime: voxels divided by it have all their digits
NOT_MEASURED = Cost(math.nan, math.nan, math.nan)
HEAD = ["cloud", "setting", "step", "seconds", "tmc3 seconds", "ratio", "CPU seconds", "seconds, -T 1", "MB", "tmc3 MB"]


def time(bench: Bench) -> Iterator[str]:
    """Time: whole processes, on the two largest solid clouds"""
    cases = [(subject, rate) for subject in bench.largest("solid")[:2] for rate in (3, 6)]
    rows = [row for preset in bench.presets for case in cases for row in _rows(bench, *case, preset)]
    yield markdown(HEAD, rows, labels=3)


def others(bench: Bench) -> Iterator[str]:
    """Time: whole processes, on scans, lossless colour and a small cloud"""
    first = bench.largest("solid")[0]
    small = first.crop(
        SMALL_POINTS, bench.scratch / f"{min(SMALL_POINTS, len(first.cloud))} points of {first.name}.ply"
    )
    cases = [(subject, 3) for subject in bench.subjects if subject.kind == "scan"] + [(first, None), (small, 3)]
    yield markdown(HEAD, [row for subject, rate in cases for row in _rows(bench, subject, rate, "default")], labels=3)


def frames(bench: Bench) -> Iterator[str]:
    """Time: a folder of eight frames at rate 3, for each frame"""
    subject, folder, rows = bench.largest("solid")[0], bench.scratch / "frames", []
    folder.mkdir()
    for number in range(FRAMES):
        shutil.copyfile(subject.path, folder / f"{number}.ply")
    for preset in bench.presets:
        bench.working_on(preset)
        streams, back = bench.scratch / "frame streams", bench.scratch / "frames back"
        encode = bench.command("encode", folder, streams, "--rate", 3, "--preset", preset)
        rows += _steps(bench, subject, 3, preset, (encode, bench.command("decode", streams, back)), FRAMES)
        bench.note_weights(min(streams.glob("[0-9]*")))
    yield markdown(HEAD, rows, labels=3)


def api(bench: Bench) -> Iterator[str]:
    """Time: calls in a running Python, on the largest solid cloud"""
    subject, weights = bench.largest("solid")[0], bench.weights
    cloud, binary, text = subject.cloud, bench.scratch / "binary.ply", bench.scratch / "text.ply"
    real = pcacodec.PointCloud.from_arrays(cloud.xyz.astype("f4") / ODD_UNIT, cloud.rgb)
    data = bench.encode(cloud, rate=3)
    calls = {
        "encode, rate 3": lambda: pcacodec.encode(cloud, rate=3, weights=weights),
        "encode, psnr=35": lambda: pcacodec.encode(cloud, psnr=35, weights=weights),
        "decode": lambda: pcacodec.decode(data, weights=weights),
        "decode, level=2": lambda: pcacodec.decode(data, level=2, weights=weights),
        "write binary PLY": lambda: formats.write(binary, cloud),
        "read binary PLY": lambda: formats.read(binary),
        "write text PLY, real-valued positions": lambda: formats.write(text, real, ascii=True),
        "read that text PLY": lambda: formats.read(text),
    }
    rows = []
    for name, call in calls.items():
        bench.working_on(name)
        rows.append([name, f"{statistics.median(timed(call)[1] for _ in range(bench.repeats)):.3f}"])
    yield markdown([f"{subject.name}, {len(cloud):,} points", "seconds"], rows)


def sparsepcac(bench: Bench) -> Iterator[str]:
    """Time: whole processes with --model sparsepcac, on the largest solid cloud"""
    yield markdown(HEAD, _rows(bench, bench.largest("solid")[0], 3, "default", "sparsepcac"), labels=3)


def _rows(bench: Bench, subject: Subject, rate: int | None, preset: str, model: str = "multiscale") -> list[list[str]]:
    bench.working_on(f"{subject.name}, {preset}")
    stream, quality = bench.scratch / "ours.bin", ["--rate", rate] if rate else ["--lossless"]
    encode = bench.command("encode", subject.path, stream, *quality, "--preset", preset, "--model", model)
    decode = bench.command("decode", stream, bench.scratch / "ours.ply")
    rows = _steps(bench, subject, rate, preset if REGISTRY[model].has_presets else model, (encode, decode))
    bench.note_weights(stream)
    return rows


def _steps(
    bench: Bench, subject: Subject, rate: int | None, label: str, ours: Steps, files: int = 1
) -> list[list[str]]:
    """As `timed_steps`, against tmc3 with exact geometry."""
    theirs = tmc3.commands(bench.tmc3, subject, tmc3.octree(subject, rate), bench.scratch) if bench.tmc3 else None
    setting = f"{label}, rate {rate}" if rate else f"{label}, lossless"
    return timed_steps(bench, subject.name, setting, ours, theirs, files)


def timed_steps(
    bench: Bench, name: str, setting: str, ours: Steps, theirs: Steps | None, files: int = 1
) -> list[list[str]]:
    """A row under `HEAD` for encoding, and one for decoding."""
    rows = []
    for step, our_command, their_command in zip(("encode", "decode"), ours, theirs or (None, None), strict=True):
        on_one_thread = [*our_command, "-T", 1]
        if their_command:
            cost, single, other = bench.alternate(our_command, on_one_thread, their_command)
        else:
            (cost, single), other = bench.alternate(our_command, on_one_thread), NOT_MEASURED
        wall = cost.wall / files
        seconds = [
            figure(x, ".2f") for x in (wall, other.wall, wall / other.wall, cost.cpu / files, single.wall / files)
        ]
        rows.append([name, setting, step, *seconds, *(figure(each.megabytes, ".0f") for each in (cost, other))])
    return rows
