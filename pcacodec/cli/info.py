"""`pcacodec info`."""

import json
from dataclasses import asdict

import click

from pcacodec import api
from pcacodec.cli import messages, options
from pcacodec.cli.summary_line import order_kept, positions_kept, properties_changed
from pcacodec.pipeline.sequence_info import SequenceInfo, bitrate_words
from pcacodec.summary import Info


@click.command("info", epilog="\b\nExamples:\n  pcacodec info scan.bin\n  pcacodec info scan.bin --json")
@options.source
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.verbosity
def command(source: str, as_json: bool) -> None:
    """Show what the stream IN holds, and check its checksums, without decoding it."""
    with options.named_input(source) as stream:
        info = api.info(stream)
    if as_json:
        click.echo(json.dumps(asdict(info)))
        return
    lines = [f"{label:<12}{value}" for label, value in (_timing(info) | _facts(info) | _sizes(info)).items()]
    if isinstance(info, SequenceInfo):
        lines += ["", *_frame_table(info)]
    for line in lines:
        click.echo(messages.printable(line))


def _timing(info: Info) -> dict[str, str]:
    if not isinstance(info, SequenceInfo):
        return {}
    seconds, frames = info.frames / info.fps, info.frames
    return {
        "frames": f"{frames:,} at {info.fps:.5g} a second ({seconds:,.2f} s), in groups of {info.keyint:,}",
        "bitrate": bitrate_words(info.bitrate),
        "mean frame": f"{info.points / frames:,.0f} points, {info.size / frames:,.0f} bytes",
    }


def _frame_table(info: SequenceInfo) -> list[str]:
    """A star marks each frame that starts a group."""
    lines = [f"{'frame':>6} {'points':>11}{'geometry':>11}{'colour':>11}{'other':>11}{'rate':>6}  name"]
    for number, frame in enumerate(info.per_frame):
        counts = frame.points, frame.bytes.geometry, frame.bytes.colour, frame.bytes.other
        cells = "".join(f"{count:>11,}" for count in counts)
        rate = "" if frame.rate is None else f"{frame.rate:.2f}"
        lines.append(f"{number:>6}{'*' if frame.key else ' '}{cells}{rate:>6}  {frame.name}")
    return lines


def _facts(info: Info) -> dict[str, str]:
    colour = {"exact": "colour exact", "lossy": "colour lossy", "absent": "no colour"}[info.colour]
    kept = ", ".join([colour, positions_kept(info), order_kept(info), *properties_changed(info)])
    sources = "" if info.source_points == info.points else f", for the source's {info.source_points:,}"
    keeps_all = info.lossless and info.ordered and info.positions == "exact"
    rate = "" if info.rate is None else f", rate {info.rate:.3g}"
    return {
        "version": str(info.version),
        "points": f"{info.points:,} in {messages.counted(info.tiles, 'tile')}{sources}",
        "source": info.source_format.upper(),
        "properties": ", ".join(f"{name} {kind}" for name, kind in info.properties.items()),
        "kept": f"all (lossless): {kept}" if keeps_all else kept,
        "model": f"{info.model}, preset {info.preset}{rate}",
        "weights": ", ".join(f"{part} {digest}" for part, digest in info.weights.items()) or "none",
    }


def _sizes(info: Info) -> dict[str, str]:
    width, points = len(f"{info.size:,}"), info.source_points
    return {
        part: f"{size:>{width},} bytes" + (f" {8 * size / points:8.3f} bpp" if points else "")
        for part, size in (asdict(info.bytes) | {"total": info.size}).items()
    }
