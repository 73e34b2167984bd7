"""What became of one file, and how that is told."""

import re
from collections import Counter, defaultdict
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
    """In a folder, only a failure is told without -v."""
    source, target, status, summary, seconds, error = outcome
    if summary is None:
        messages.error(f"{source}: {error}")
    elif status == "kept":
        messages.detail(f"{target}: already done")
    else:
        tell = messages.detail if in_folder else messages.say
        for note in summary.notes:
            tell(f"note: {note}")
        if not in_folder:
            messages.detail(f"{_settings(summary)}, {seconds:.2f} s")
        tell(f"{source} -> {target}: {_figures(summary)}")


def conclude(outcomes: list[Outcome], seconds: float) -> None:
    """The end of a folder's job: its notes, and one line of totals."""
    if messages.verbosity < 1:
        _gather_notes(outcomes)
    counts = Counter(outcome.status for outcome in outcomes)
    written = [outcome.summary for outcome in outcomes if outcome.status == "written" and outcome.summary]
    points, size = sum(summary.points for summary in written), sum(summary.info.size for summary in written)
    parts = [f"{messages.counted(len(written), 'file')} written"]
    if written:
        parts[0] += f" ({messages.counted(points, 'point')}, {size:,} bytes of streams)"
    others = {"already done": counts["kept"], "failed": counts["failed"]}
    parts += [f"{count:,} {text}" for text, count in others.items() if count]
    messages.say(f"{', '.join(parts)}, in {seconds:.1f} s")


def _gather_notes(outcomes: list[Outcome]) -> None:
    """Notes that differ only in their figures are told once, so that they do not bury the errors."""
    alike = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.source):
        for note in outcome.summary.notes if outcome.summary else ():
            alike[re.sub(r"[\d.,]+", "", note)].append((outcome.source, note))
    for (source, note), *others in alike.values():
        likewise = f" (likewise {messages.counted(len(others), 'other file')})" if others else ""
        messages.say(f"note: {source}: {note}{likewise}")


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
