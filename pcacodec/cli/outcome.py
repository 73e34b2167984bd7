"""What became of one file, and how that is told."""

from pathlib import Path
from typing import Literal, NamedTuple

from pcacodec.cli import messages
from pcacodec.summary import Summary


class Outcome(NamedTuple):
    source: Path
    target: Path | None
    status: Literal["written", "kept", "failed"]
    summary: Summary | None = None
    seconds: float | None = None
    error: str = ""


def announce(outcome: Outcome, in_folder: bool) -> None:
    """Errors and notes are always told. In a folder, the line for each file waits for -v."""
    source, target, status, summary, seconds, error = outcome
    if summary is None:
        messages.error(f"{source}: {error}")
    elif status == "kept":
        messages.detail(f"{target}: already done")
    else:
        for note in summary.notes:
            messages.say(f"{source}: {note}" if in_folder else f"note: {note}")
        if not in_folder:
            messages.detail(f"{_settings(summary)}, {seconds:.2f} s")
        (messages.detail if in_folder else messages.say)(f"{source} -> {target}: {_figures(summary)}")


def _settings(summary: Summary) -> str:
    info = summary.info
    rate = [] if info.rate is None else [f"rate {info.rate:.3g}"]
    return ", ".join([info.model, f"preset {info.preset}", *rate, messages.counted(info.tiles, "tile")])


def _figures(summary: Summary) -> str:
    info, points = summary.info, messages.counted(summary.points, "point")
    if summary.points != info.points:
        return f"{points} of {info.points:,}"
    parts = [points, f"{info.size:,} bytes"]
    if info.points:
        sizes = {"geometry": info.bytes.geometry, "colour": info.bytes.colour, "other": info.bytes.other}
        parts += [f"{name} {8 * size / info.points:.3f} bpp" for name, size in sizes.items() if size]
    if summary.psnr_y is not None:
        parts.append("colour exact" if info.lossless else f"Y-PSNR {summary.psnr_y:.2f} dB")
    if summary.position_error is not None:
        parts.append(f"positions moved by at most {summary.position_error:.3g}")
    return ", ".join(parts)
