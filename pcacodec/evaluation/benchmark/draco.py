"""The section on `--visual` against Draco, on scans with real-valued positions."""

from collections.abc import Iterator

import numpy as np

from pcacodec import formats
from pcacodec.cloud import PointCloud
from pcacodec.evaluation.benchmark.bench import Bench, in_8_bits, run
from pcacodec.evaluation.metrics import Errors, evaluate
from pcacodec.evaluation.sweep import RATES, Sweep
from pcacodec.evaluation.tables import figure, markdown
from pcacodec.formats.conversion.names import NORMAL
from pcacodec.normals import find_normals

POSITION_BITS, NORMAL_BITS = 11, 8  # Draco's defaults
LEAST_PSNR_Y = 38
FRACTIONS = (0.5, 0.25, 0.125)  # the steps of a bisection between two whole rates
HEAD = ["file", "setting", "bytes", "over Draco's", "Y dB", "D1 dB", "normals, mean deg", "RMS deg", "as good"]
NOTE = f"""\
Draco keeps {POSITION_BITS}-bit positions, {NORMAL_BITS}-bit normals and exact colour. A setting is as good if it has \
{LEAST_PSNR_Y} dB Y, and a D1 and a mean error of normals no worse than Draco's."""


def draco(bench: Bench) -> Iterator[str]:
    """--visual: bytes against draco_encoder -point_cloud, on the coloured PLY files among the native ones"""
    rows = []
    for path in bench.native:
        cloud = formats.read(path)
        if cloud.source.format != "ply" or cloud.rgb is None or not np.isfinite(cloud.xyz).all() or not len(cloud):
            continue
        cloud = _readable_by_draco(cloud)
        their_bytes, theirs = _through_draco(bench, cloud)
        rows.append([path.name, "Draco", *_cells(their_bytes, their_bytes, theirs), "-"])
        sweep = bench.sweep(path.name, cloud, RATES, visual=True)
        _find_lowest_good_rate(sweep, theirs)
        for point in sorted(sweep.rate_points, key=lambda point: point.trip.bytes):
            cells = _cells(point.trip.bytes, their_bytes, point.errors)
            verdict = "yes" if _is_as_good(point.errors, theirs) else "no"
            rows.append([path.name, f"--rate {point.trip.rate:g}", *cells, verdict])
    yield markdown(HEAD, rows, labels=2, notes=1)
    yield NOTE


def _readable_by_draco(cloud: PointCloud) -> PointCloud:
    """Float positions and normals and 8-bit colour. Both codecs get this, so that both keep the same properties."""
    names = find_normals(cloud.points.dtype)
    normals = {name: cloud.points[own].astype(np.float32) for name, own in zip(NORMAL, names, strict=False)}
    return PointCloud.from_arrays(cloud.xyz.astype(np.float32), in_8_bits(cloud), **normals)


def _through_draco(bench: Bench, cloud: PointCloud) -> tuple[int, Errors]:
    source, stream, back = (bench.scratch / name for name in ("draco input.ply", "draco.drc", "draco.ply"))
    formats.write(source, cloud)
    encoder, decoder = bench.draco
    run([encoder, "-point_cloud", "-qp", POSITION_BITS, "-qn", NORMAL_BITS, "-i", source, "-o", stream])
    run([decoder, "-i", stream, "-o", back])
    return stream.stat().st_size, evaluate(cloud, back)


def _find_lowest_good_rate(sweep: Sweep, theirs: Errors) -> None:
    """Adds points to a sweep of the whole rates, below the first that is as good as Draco."""
    good = [rate for rate, point in zip(RATES, sweep.rate_points, strict=True) if _is_as_good(point.errors, theirs)]
    if not good or good[0] == RATES[0]:
        return
    lowest: float = good[0]
    for fraction in FRACTIONS:
        if _is_as_good(sweep.measure(lowest - fraction).errors, theirs):
            lowest -= fraction


def _cells(size: int, their_size: int, errors: Errors) -> list[str]:
    decibels = [figure(value, ".2f") for value in (errors.psnr_y, errors.psnr_d1)]
    angles = [figure(value, ".3f") for value in (errors.normal_error_mean, errors.normal_error_rms)]
    return [f"{size:,}", f"{size / their_size:.3f}", *decibels, *angles]


def _is_as_good(ours: Errors, theirs: Errors) -> bool:
    return (
        (ours.psnr_y or 0) >= LEAST_PSNR_Y
        and (ours.psnr_d1 or 0) >= (theirs.psnr_d1 or 0)
        and (ours.normal_error_mean or 0) <= (theirs.normal_error_mean or 0)
    )
