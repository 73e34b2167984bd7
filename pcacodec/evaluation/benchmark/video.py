"""The sections on sequences: their first frames as one group, against MPEG's GeS-TM and V-PCC."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcacodec import api
from pcacodec.batch.jobs import STREAM_SUFFIX
from pcacodec.errors import InputError
from pcacodec.evaluation.anchors import GES_OCTREE, GES_TRISOUP, VIDEO_FILE, VPCC, Anchors
from pcacodec.evaluation.benchmark.bench import Bench, Command, run
from pcacodec.evaluation.benchmark.visual import POINT_HEAD, rate_rows, rows_with_margins
from pcacodec.evaluation.curves import Curve, bjontegaard, bpp_to_reach
from pcacodec.evaluation.plot import plot_curves
from pcacodec.evaluation.sequences import Frames
from pcacodec.evaluation.sweep import RATES, Sweep
from pcacodec.evaluation.tables import figure, markdown
from pcacodec.formats import EXTENSIONS
from pcacodec.sequence.sources import natural_order

FRAMES, FPS = 8, 30
TIMED_RATE, TIMED_BITRATE = 3, "5M"
LEVELS = {"exact geometry": (), "--visual": ("--visual",)}


def video(bench: Bench) -> Iterator[str]:
    """Sequences with exact geometry: against GeS-TM 7 with inter prediction"""
    figures, points = {}, []
    for name, frames in _sequences(bench):
        sweep = bench.sweep(name, frames, RATES, fps=FPS)
        ours, anchor = sweep.curve(), _anchor(name, frames, GES_OCTREE, total=False)
        delta = bjontegaard(anchor, ours)
        their_geometry = anchor.geometry_bpp.mean() if len(anchor.bpp) else np.nan
        figures[name] = [delta.bd_rate_y, delta.bd_rate_yuv, ours.geometry_bpp.mean() / their_geometry]
        for point in sweep.rate_points:
            sizes = f"{point.trip.colour_bytes:,}", f"{point.trip.geometry_bytes:,}"
            points.append([name, f"{point.trip.rate:g}", *sizes, figure(point.errors.psnr_y, ".2f")])
    figures["mean"] = np.mean(list(figures.values()), axis=0).tolist()
    rows = [
        [name, figure(rate_y, "+.1f"), figure(rate_yuv, "+.1f"), figure(ratio, ".3f")]
        for name, (rate_y, rate_yuv, ratio) in figures.items()
    ]
    yield markdown(["sequence", "colour and motion, BD-rate Y %", "YUV %", "geometry bytes over its"], rows)
    yield markdown(["sequence", "rate", "colour bytes", "geometry bytes", "Y dB"], points)


def video_visual(bench: Bench) -> Iterator[str]:
    """Sequences with --visual: all bytes against GeS-TM 7's trisoup, and against V-PCC"""
    figures, curves, points, against_vpcc = {}, {}, [], []
    for name, frames in _sequences(bench):
        sweep = bench.sweep(name, frames, RATES, fps=FPS, visual=True)
        ours = sweep.curve(total=True)._replace(codec="pcacodec --visual")
        trisoup, vpcc = (_anchor(name, frames, codec, total=True) for codec in (GES_TRISOUP, VPCC))
        delta = bjontegaard(trisoup, ours)
        figures[name] = [delta.bd_rate_y, delta.bd_rate_yuv, delta.d1_margin]
        curves[name] = [curve for curve in (ours, trisoup, vpcc) if len(curve.bpp)]
        points += [[name, *row] for row in rate_rows(sweep, trisoup)]
        against_vpcc += [[name, *row] for row in _rows_against(vpcc, sweep)]
    yield markdown(["sequence", "BD-rate Y %", "YUV %", "least D1 gain at equal Y, dB"], rows_with_margins(figures))
    yield markdown(["sequence", "rate", *POINT_HEAD, "trisoup's D1 at that Y"], points)
    head = ["sequence", "V-PCC's Y, D1", "bytes to reach both over its, between rates", "at a whole rate"]
    if against_vpcc:
        yield markdown(head, against_vpcc, labels=2)
    if bench.plot:
        plot_curves(bench.plot, curves, {ours.codec}, total=True)


def video_time(bench: Bench) -> Iterator[str]:
    """Time: CPU seconds a frame on one thread, in a sequence and as still clouds"""
    stream, stills, back = (bench.scratch / name for name in ("show.pcac", "stills", "back"))
    rows, speeds = [], []
    for name, frames in _sequences(bench):
        count = len(frames.paths)
        for level, flags in LEVELS.items():
            bench.working_on(f"{name}, {level}")
            quality = *flags, "--rate", TIMED_RATE
            steps: dict[str, list[Command]] = {
                "encode": [(frames.folder, stream, "--fps", FPS, *quality), (frames.folder, stills, *quality)],
                "decode": [(stream, back), (stills, back)],
            }
            for step, both in steps.items():
                together, apart = bench.alternate(*(bench.command(step, *words, "-T", 1) for words in both))
                seconds = together.cpu / count, apart.cpu / count, together.cpu / apart.cpu
                rows.append([name, f"{level}, rate {TIMED_RATE}", step, *(f"{value:.2f}" for value in seconds)])
            shutil.rmtree(stills)
        speeds.append([name, *_playback(bench, frames, stream, back)])
    bench.note_weights(stream)
    yield markdown(["sequence", "setting", "step", "in the sequence", "still", "ratio"], rows, labels=3)
    head = [f"--visual --bitrate {TIMED_BITRATE}", "Mbit/s", "frames a second on one core", f"cores for {FPS} a second"]
    yield markdown(head, speeds)


def _playback(bench: Bench, frames: Frames, stream: Path, back: Path) -> list[str]:
    run(bench.command("encode", frames.folder, stream, "--fps", FPS, "--visual", "--bitrate", TIMED_BITRATE))
    (cost,) = bench.alternate(bench.command("decode", stream, back, "-T", 1))
    count = len(frames.paths)
    megabits_a_second = 8 * stream.stat().st_size * FPS / count / 10**6
    return [f"{megabits_a_second:.2f}", f"{count / cost.cpu:.2f}", f"{FPS * cost.cpu / count:.1f}"]


def _sequences(bench: Bench) -> Iterator[tuple[str, Frames]]:
    """The first frames of each, in a folder of their own. Frames that are stored as streams are decoded."""
    for source in bench.sequences:
        paths = [path for path in source.glob("[!.]*") if path.suffix.lower() in (*EXTENSIONS, STREAM_SUFFIX)]
        if not paths:
            raise InputError(f"{source} holds no frames")
        folder = bench.scratch / "sequences" / source.name
        folder.mkdir(parents=True)
        for path in sorted(paths, key=lambda path: natural_order(path.name))[:FRAMES]:
            if path.suffix.lower() == STREAM_SUFFIX:
                api.decode_file(path, folder / path.stem)
            else:
                (folder / path.name).symlink_to(path)
        yield source.name, Frames(folder)
        shutil.rmtree(folder)


def _anchor(name: str, frames: Frames, codec: str, total: bool) -> Curve:
    """The stored curve, or else an empty one."""
    stored = Anchors(VIDEO_FILE).curves(name, frames.points, total)
    return next((curve for curve in stored if curve.codec == codec), Curve.of(codec, []))


def _rows_against(anchor: Curve, sweep: Sweep) -> list[list[str]]:
    """For each of the anchor's points and for their mean: our bytes at its Y and D1 or better, over its bytes."""
    ours, ratios = sweep.curve(total=True), {}
    for bpp, psnr_y, psnr_d1 in zip(anchor.bpp, anchor.psnr_y, anchor.psnr_d1, strict=True):
        between = np.maximum(bpp_to_reach(ours.bpp, ours.psnr_y, psnr_y), bpp_to_reach(ours.bpp, ours.psnr_d1, psnr_d1))
        whole = min(ours.bpp[(ours.psnr_y >= psnr_y) & (ours.psnr_d1 >= psnr_d1)], default=np.nan)
        ratios[f"{psnr_y:.2f}, {psnr_d1:.2f}"] = [between / bpp, whole / bpp]
    if ratios:
        ratios["mean"] = np.mean(list(ratios.values()), axis=0).tolist()
    return [[label, *(figure(ratio, ".3f") for ratio in both)] for label, both in ratios.items()]
