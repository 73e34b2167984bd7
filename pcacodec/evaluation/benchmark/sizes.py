"""The sections on size. They do not depend on the machine."""

import csv
import math
from collections.abc import Iterator

import numpy as np

from pcacodec import api
from pcacodec.errors import PcacodecError
from pcacodec.evaluation.anchors import RESULTS, Anchors
from pcacodec.evaluation.benchmark import tmc3
from pcacodec.evaluation.benchmark.bench import Bench, Subject
from pcacodec.evaluation.curves import Curve, bjontegaard
from pcacodec.evaluation.metrics import evaluate
from pcacodec.evaluation.plot import plot_curves
from pcacodec.evaluation.sweep import RAHT, RATES
from pcacodec.evaluation.tables import figure, markdown

V23, V14, V6 = "G-PCC v23", "G-PCC v14", "G-PCC v6"
MEASURED = {"gpcc-v23-raht": V23, "gpcc-v14-raht": V14, "gpcc-v6-raht": V6}
PUBLISHED = {"SparsePCAC": "SparsePCAC (published)", "Unicorn": "Unicorn (published)"}
PAPERS_TABLE = {  # Y BD-rates in Table 1 of Wang and Ma (2022)
    "longdress": {V14: 27, V6: -31, "plain RAHT": -42},
    "loot": {V14: 118, V6: 2, "plain RAHT": -9},
}


def colour(bench: Bench) -> Iterator[str]:
    """Colour: BD-rate against G-PCC v23, in percent"""
    curves, rates = {}, []
    for subject in bench.subjects:
        ours = [_curve(bench, subject, "multiscale", preset) for preset in bench.presets]
        anchor = _gpcc_v23(bench, subject)
        curves[subject.name] = [*ours, anchor]
        deltas = [bjontegaard(anchor, curve) for curve in ours]
        rates.append([rate for delta in deltas for rate in (delta.bd_rate_y, delta.bd_rate_yuv)])
    head = [f"{preset} {channel}" for preset in bench.presets for channel in ("Y", "YUV")]
    yield _with_means(bench, head, rates, "+.1f")
    _plot(bench, curves, len(bench.presets))


def paper(bench: Bench) -> Iterator[str]:
    """SparsePCAC: the evaluation of its paper"""
    curves, rows, spans = {}, [], []
    for subject in bench.subjects:
        ours = _curve(bench, subject, "sparsepcac")
        anchors = [_gpcc_v23(bench, subject)]
        if subject.name in PAPERS_TABLE:
            anchors += [curve for curve in _stored(subject, "gpcc_lossy.csv", MEASURED) if curve.codec != V23]
            anchors.append(_curve(bench, subject, RAHT))
            published = _stored(subject, "published_rd.csv", PUBLISHED)
            curves[subject.name] = [_curve(bench, subject, "multiscale"), ours, *anchors, *published]
        for anchor in anchors:
            delta, printed = bjontegaard(anchor, ours), PAPERS_TABLE.get(subject.name, {}).get(anchor.codec, math.nan)
            rates = [figure(rate, "+.1f", "%") for rate in (delta.bd_rate_y, delta.bd_rate_yuv)]
            gains = [figure(gain, "+.2f", " dB") for gain in (delta.bd_psnr_y, delta.bd_psnr_yuv)]
            rows.append([subject.name, anchor.codec, *rates, *gains, figure(printed, "+.0f", "%")])
        spans.append([subject.name, *(f"{bpp:.3f}, {y:.1f}" for bpp, y in zip(ours.bpp, ours.psnr_y, strict=True))])
    head = ["cloud", "against", "BD-rate Y", "BD-rate YUV", "BD-PSNR Y", "BD-PSNR YUV", "the paper's BD-rate Y"]
    yield markdown(head, rows, labels=2)
    yield markdown(["bits a point, Y-PSNR", *(f"rate {rate}" for rate in RATES)], spans)
    _plot(bench, curves, 2)


def lossless(bench: Bench) -> Iterator[str]:
    """Geometry and lossless colour: bytes over G-PCC v23's, and bits a point"""
    with open(RESULTS / "gpcc_lossless.csv", newline="") as file:
        stored = {(row["cloud"], int(row["points"])): row for row in csv.DictReader(file)}
    ratios, bits = [], []
    for subject in bench.subjects:
        ours = np.transpose([_lossless_bytes(bench, subject, preset) for preset in bench.presets])
        anchor = stored.get((subject.name, len(subject.cloud)), {})
        theirs = [[float(anchor.get(name, "nan"))] for name in ("geometry_bytes", "colour_bytes")]
        ratios.append(list((ours / theirs).flat))
        bits.append(list(8 * ours.ravel() / len(subject.cloud)))
    head = [f"{part} {preset}" for part in ("geometry", "colour") for preset in bench.presets]
    yield _with_means(bench, head, ratios, ".3f")
    yield _with_means(bench, head, bits, ".3f")


def tiles(bench: Bench) -> Iterator[str]:
    """Tiles: bytes over those of a single tile at rate 4, in percent"""
    rows = []
    for subject in bench.subjects:
        bench.working_on(subject.name)
        whole, tiled = (
            api.info(bench.encode(subject.cloud, rate=4, tile_points=points)) for points in (len(subject.cloud), None)
        )
        losses = (getattr(tiled.bytes, part) / getattr(whole.bytes, part) - 1 for part in ("colour", "geometry"))
        rows.append([subject.name, str(tiled.tiles), *(f"{100 * loss:+.2f}" for loss in losses)])
    yield markdown(["cloud", "tiles", "colour", "geometry"], rows)


def _curve(bench: Bench, subject: Subject, model: str, preset: str = "default") -> Curve:
    return bench.sweep(subject.name, subject.cloud, RATES, model=model, preset=preset, attributes_only=True).curve()


def _stored(subject: Subject, file: str, labels: dict[str, str]) -> list[Curve]:
    curves = Anchors(RESULTS / file).curves(subject.name, len(subject.cloud))
    return [curve._replace(codec=labels[curve.codec]) for curve in curves if curve.codec in labels]


def _gpcc_v23(bench: Bench, subject: Subject) -> Curve:
    """The stored curve, else a measured one, else an empty one."""
    stored = [curve for curve in _stored(subject, "gpcc_lossy.csv", MEASURED) if curve.codec == V23]
    if stored or not bench.tmc3:
        return stored[0] if stored else Curve.of(V23, [])
    bench.working_on(f"{subject.name}, tmc3")
    settings = [tmc3.octree(subject, rate) for rate in tmc3.TEST_RATES]
    return Curve.of(V23, tmc3.points(bench.tmc3, subject, settings, bench.scratch))


def _lossless_bytes(bench: Bench, subject: Subject, preset: str) -> tuple[int, int]:
    bench.working_on(f"{subject.name}, {preset}")
    stream = bench.encode(subject.cloud, lossless=True, any_order=True, preset=preset)  # as G-PCC does
    quality = evaluate(subject.cloud, stream, ignore="order", weights=bench.weights)
    if quality.differences:
        raise PcacodecError(f"{subject.path} did not come back from a lossless stream: {quality.verdict}")
    sizes = api.info(stream).bytes
    return sizes.geometry, sizes.colour


def _with_means(bench: Bench, head: list[str], values: list[list[float]], style: str) -> str:
    kinds = np.array([subject.kind for subject in bench.subjects])
    rows = [(subject.name, subject.kind, row) for subject, row in zip(bench.subjects, values, strict=True)]
    rows += [("mean", kind, np.mean(values, axis=0, where=(kinds == kind)[:, None])) for kind in sorted(set(kinds))]
    rows.append(("mean", "all", np.mean(values, axis=0)))
    cells = [[name, kind, *(figure(value, style) for value in row)] for name, kind, row in rows]
    return markdown(["cloud", "kind", *head], cells, labels=2)


def _plot(bench: Bench, curves: dict[str, list[Curve]], ours: int) -> None:
    """The first `ours` curves of each cloud are ours."""
    if curves and bench.plot:
        plot_curves(bench.plot, curves, {curve.codec for each in curves.values() for curve in each[:ours]})
