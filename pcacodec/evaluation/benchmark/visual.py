"""The sections on `--visual`, against G-PCC's trisoup. Only solid clouds take part, as trisoup needs a surface."""

from collections.abc import Iterator

import numpy as np

from pcacodec.colour import DEFAULT_PRESET
from pcacodec.evaluation.anchors import TRISOUP, V28_FILE, Anchors
from pcacodec.evaluation.benchmark import tmc3
from pcacodec.evaluation.benchmark.bench import Bench, Subject
from pcacodec.evaluation.benchmark.speed import HEAD, timed_steps
from pcacodec.evaluation.curves import Curve, bjontegaard, d1_at
from pcacodec.evaluation.plot import plot_curves
from pcacodec.evaluation.sweep import RATES, RatePoint, Sweep
from pcacodec.evaluation.tables import figure, markdown
from pcacodec.options import DEFAULT_RATE
from pcacodec.stream.limits import MAX_CELL

CELLS = range(2, MAX_CELL + 1)
POINT_HEAD = ["bytes", "geometry bytes", "Y dB", "D1 dB"]
NO_TRISOUP = Curve.of("G-PCC trisoup", [])


def visual(bench: Bench) -> Iterator[str]:
    """--visual: BD-rates against G-PCC's trisoup, in percent"""
    subjects, curves, point_rows, cell_rows = bench.largest("solid"), {}, [], []
    figures: dict[str, dict[str, list[float]]] = {preset: {} for preset in bench.presets}
    for subject in subjects:
        anchor, ours = _trisoup(bench, subject), []
        for preset in bench.presets:
            by_rate = _by_rate(bench, subject, preset)
            by_cell = [
                bench.sweep(subject.name, subject.cloud, [DEFAULT_RATE], cell=cell, preset=preset).rate_points[0]
                for cell in CELLS
            ]
            label = "pcacodec --visual" if preset == DEFAULT_PRESET else f"pcacodec --visual --preset {preset}"
            ours.append(by_rate.curve(total=True)._replace(codec=label))
            whole = bjontegaard(anchor, ours[-1])
            cells = bjontegaard(anchor, Curve.of("cells", [point.on_curve(total=True) for point in by_cell]))
            figures[preset][subject.name] = [whole.bd_rate_y, whole.bd_rate_yuv, cells.bd_rate_d1, whole.d1_margin]
            point_rows += [[subject.name, preset, *row] for row in rate_rows(by_rate, anchor)]
            for cell, point in zip(CELLS, by_cell, strict=True):
                sizes = f"{point.trip.geometry_bytes:,}", figure(point.errors.psnr_d1, ".2f")
                cell_rows.append([subject.name, preset, str(cell), *sizes])
        curves[subject.name] = [*ours, anchor]
    head = ["all bytes, Y", "all bytes, YUV", f"geometry, D1, cells {CELLS[0]} to {CELLS[-1]}"]
    rows = [[preset, *row] for preset in bench.presets for row in rows_with_margins(figures[preset])]
    yield markdown(["preset", "cloud", *head, "least D1 gain at equal Y, dB"], rows, labels=2)
    yield markdown(["cloud", "preset", "rate", *POINT_HEAD, "trisoup's D1 at that Y"], point_rows, labels=2)
    yield markdown(["cloud", "preset", "cell", "geometry bytes", "D1 dB"], cell_rows, labels=2)
    if bench.plot:
        our_labels = {curve.codec for each in curves.values() for curve in each[:-1]}
        plot_curves(bench.plot, curves, our_labels, total=True)


def visual_time(bench: Bench) -> Iterator[str]:
    """Time: whole processes with --visual, at the rate whose Y-PSNR is nearest to each of trisoup's"""
    stream, rows = bench.scratch / "ours.bin", []
    for preset in bench.presets:
        for subject in bench.largest("solid"):
            our_y = np.array([point.errors.psnr_y for point in _by_rate(bench, subject, preset).rate_points], float)
            for test_point, their_y in zip(tmc3.TRISOUP_POINTS, _trisoup(bench, subject).psnr_y, strict=False):
                rate = RATES[np.argmin(np.abs(our_y - their_y))]
                setting = f"{preset}, rate {rate} against QP {test_point.qp}"
                bench.working_on(f"{subject.name}, {setting}")
                encode = bench.command("encode", subject.path, stream, "--visual", "--rate", rate, "--preset", preset)
                ours = encode, bench.command("decode", stream, bench.scratch / "ours.ply")
                settings = tmc3.trisoup(test_point)
                theirs = tmc3.commands(bench.tmc3, subject, settings, bench.scratch) if bench.tmc3 else None
                rows += timed_steps(bench, subject.name, setting, ours, theirs)
    yield markdown(HEAD, rows, labels=3)


def rate_rows(sweep: Sweep, anchor: Curve) -> list[list[str]]:
    """For each point: its rate, the columns of `POINT_HEAD`, and the anchor's D1 at its Y-PSNR."""

    def row(point: RatePoint) -> list[str]:
        trip, errors = point.trip, point.errors
        decibels = errors.psnr_y, errors.psnr_d1, float(d1_at(anchor, np.array(errors.psnr_y, float)))
        return [f"{trip.rate:g}", f"{trip.bytes:,}", f"{trip.geometry_bytes:,}", *(figure(x, ".2f") for x in decibels)]

    return [row(point) for point in sweep.rate_points]


def rows_with_margins(figures: dict[str, list[float]]) -> list[list[str]]:
    """A row for each cloud's BD-rates and then its margin in D1, and one for the mean rates and the least margin."""
    table = np.array(list(figures.values()))
    summary = {"mean; least gain": [*table[:, :-1].mean(axis=0), table[:, -1].min()]}
    return [
        [name, *(figure(rate, "+.1f") for rate in rates), figure(margin, "+.2f")]
        for name, (*rates, margin) in (figures | summary).items()
    ]


def _by_rate(bench: Bench, subject: Subject, preset: str) -> Sweep:
    return bench.sweep(subject.name, subject.cloud, RATES, visual=True, preset=preset)


def _trisoup(bench: Bench, subject: Subject) -> Curve:
    """The stored curve of all bytes, else a measured one, else an empty one."""
    for curve in Anchors(V28_FILE).curves(subject.name, len(subject.cloud), total=True):
        if curve.codec == TRISOUP:
            return curve._replace(codec="G-PCC v28 trisoup")
    if not bench.tmc3:
        return NO_TRISOUP
    bench.working_on(f"{subject.name}, tmc3")
    settings = [tmc3.trisoup(point) for point in tmc3.TRISOUP_POINTS]
    return Curve.of("G-PCC v23 trisoup", tmc3.points(bench.tmc3, subject, settings, bench.scratch, total=True))
