"""The sections on files as people have them: published ones, very large ones, and many small ones."""

import io
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcacodec import api, formats
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.errors import OutputError, PcacodecError
from pcacodec.evaluation.benchmark.bench import Bench, Cost, Subject, in_8_bits, run
from pcacodec.evaluation.benchmark.speed import SMALL_POINTS
from pcacodec.evaluation.metrics import evaluate
from pcacodec.evaluation.tables import figure, markdown
from pcacodec.formats.rows import retyped

DRACO_BITS = 16
WHAT_EACH_KEEPS = f"""\
The default keeps all but colour precision and, where it has no meaning, point order. `--lossless`, zstd and
LAZ keep all; a dash means that it cannot hold the positions. Draco keeps only the finite positions, rounded to
{DRACO_BITS} bits, and 8-bit colour; a dash means that it cannot hold them, or that DracoPy is not installed."""


def native(bench: Bench) -> Iterator[str]:
    """Files as published: bytes, and the default's whole-process time"""
    import zstandard

    base = bench.largest("solid")[0]
    base_costs, sizes, times = _round_trip(bench, base.path, len(base.cloud)), [], []
    for path in bench.native:
        bench.working_on(path.name)
        cloud, data = formats.read(path), path.read_bytes()
        costs = _round_trip(bench, path, len(cloud))
        ours, psnr = (bench.scratch / "ours.bin").stat().st_size, evaluate(cloud, _decoded(bench, path)).psnr_y
        exact = len(bench.encode(cloud, lossless=True, verify=True))
        laz = len(data) if path.suffix.lower() == ".laz" else _laz_bytes(cloud)
        others = (len(zstandard.compress(data, 19)), laz, _draco_bytes(cloud))
        counts = (len(cloud), len(data), ours, exact, *others)
        sizes.append([path.name, *(figure(count, ",.0f") for count in counts), figure(psnr, ".1f")])
        times.append([path.name, *_against(costs, len(cloud), base_costs, len(base.cloud))])
    yield markdown(
        ["file", "points", "itself", "default", "--lossless", "zstd -19", "LAZ", "Draco", "default Y dB"], sizes
    )
    yield WHAT_EACH_KEEPS
    yield markdown(["file", *_against_head(base)], times)


def large(bench: Bench) -> Iterator[str]:
    """Large clouds: copies of the largest scan side by side, one run each"""
    base, path, rows = bench.largest("scan")[0], bench.scratch / "large.ply", []
    base_costs = _round_trip(bench, base.path, len(base.cloud))
    base_bits = _colour_bits(bench)
    for count in bench.large_points:
        bench.working_on(f"{count:,} points")
        formats.write_chunks(path, _copies(base.cloud, count))
        costs = _round_trip(replace(bench, repeats=1), path, count)
        rows.append(
            [
                f"{count:,}",
                *_against(costs, count, base_costs, len(base.cloud)),
                f"{_colour_bits(bench) / base_bits:.3f}",
            ]
        )
        for file in (path, _decoded(bench, path)):
            file.unlink()
    yield markdown(["points", *_against_head(base), f"colour bits a point, {base.name} = 1"], rows)


def folder(bench: Bench) -> Iterator[str]:
    """Many small clouds: one command for the folder against one for each file, one run"""
    base, rows = bench.largest("solid")[0], []
    clouds, streams, back = (bench.scratch / name for name in ("small", "small streams", "small back"))
    clouds.mkdir()
    for number in range(bench.folder_files):
        base.crop(SMALL_POINTS, clouds / f"{number}.ply", start=number / bench.folder_files)
    for step, source, target, name in (("encode", clouds, streams, "one.bin"), ("decode", streams, back, "one.ply")):
        bench.working_on(step)
        together = run(bench.command(step, source, target))[0].wall
        files = sorted(source.glob("[0-9]*"))
        apart = sum(run(bench.command(step, file, bench.scratch / name))[0].wall for file in files)
        rows.append([step, f"{together:.2f}", f"{apart:.2f}", f"{apart / together:.1f}"])
    bench.note_weights(bench.scratch / "one.bin")
    title = f"{bench.folder_files} clouds of {min(SMALL_POINTS, len(base.cloud)):,} points"
    yield markdown([title, "folder, seconds", "separate commands, seconds", "times faster"], rows)


def _decoded(bench: Bench, path: Path) -> Path:
    return bench.scratch / f"back{path.suffix}"


def _round_trip(bench: Bench, path: Path, count: int) -> list[Cost]:
    stream, back = bench.scratch / "ours.bin", _decoded(bench, path)
    costs = bench.alternate(bench.command("encode", path, stream), bench.command("decode", stream, back))
    bench.note_weights(stream)
    with formats.read_chunks(back) as decoded:
        if decoded.count != count:
            raise PcacodecError(f"{decoded.count} of the {count} points of {path} came back")
    return costs


def _colour_bits(bench: Bench) -> float:
    """Of the last round trip."""
    info = api.info(bench.scratch / "ours.bin")
    return 8 * info.bytes.colour / info.points


def _against_head(base: Subject) -> list[str]:
    return [
        f"{step} {unit}" for step in ("encode", "decode") for unit in ("seconds", f"a point, {base.name} = 1", "MB")
    ]


def _against(costs: list[Cost], count: int, base_costs: list[Cost], base_count: int) -> list[str]:
    cells = []
    for cost, base in zip(costs, base_costs, strict=True):
        a_point = cost.wall / count / (base.wall / base_count) if count else None
        cells += [f"{cost.wall:.2f}", figure(a_point, ".2f"), f"{cost.megabytes:.0f}"]
    return cells


def _copies(cloud: PointCloud, count: int) -> ChunkedCloud:
    """`count` points: the cloud again and again, on a square grid across its two longest axes."""
    position = cloud.roles.position
    dtype = retyped(cloud.points.dtype, list(position), "<f4")  # a narrow type has no room for the copies
    extent, copies = np.ptp(cloud.xyz, axis=0), math.ceil(count / len(cloud))
    longest_axes, side = np.argsort(extent)[1:], math.ceil(math.sqrt(copies))

    def copy(number: int) -> np.ndarray:
        points = cloud.points[: count - number * len(cloud)].astype(dtype)
        for axis, place in zip(longest_axes, divmod(number, side), strict=True):
            points[position[axis]] += place * (int(extent[axis]) + 1)
        return points

    return ChunkedCloud(dtype, count, map(copy, range(copies)))


def _laz_bytes(cloud: PointCloud) -> float:
    try:
        formats.write(file := io.BytesIO(), cloud, format="laz")
    except OutputError:
        return math.nan
    return len(file.getvalue())


@np.errstate(over="ignore")
def _draco_bytes(cloud: PointCloud) -> float:
    try:
        import DracoPy
    except ModuleNotFoundError:
        return math.nan
    finite = np.isfinite(cloud.xyz).all(axis=1)
    if not finite.any():
        return math.nan
    positions = cloud.xyz[finite].astype(np.float64)
    positions = (positions - positions.min(axis=0)).astype(np.float32)  # Draco works in float32
    if not np.isfinite(positions).all():
        return math.nan
    colours = None if cloud.rgb is None else in_8_bits(cloud)[finite]
    return len(DracoPy.encode(positions, colors=colours, quantization_bits=DRACO_BITS, compression_level=7))
