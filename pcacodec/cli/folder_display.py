"""What `encode` and `decode` say while they work on a folder, and at its end."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from pcacodec.batch.observer import Observer, Tally
from pcacodec.batch.outcome import Outcome
from pcacodec.cli import messages
from pcacodec.cli.progress import Progress
from pcacodec.cli.summary_line import summary_line


class FolderDisplay(Observer):
    """Without -v, only failures are told file by file."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def skipped(self, paths: list[Path], wanted: str) -> None:
        for path in paths:
            messages.detail(f"{path}: skipped")
        if paths:
            messages.say(f"skipping {messages.counted(len(paths), 'file')} other than {wanted}")

    def advanced(self, tally: Tally) -> None:
        note = f"{tally.files:,} of {tally.total_files:,} files"
        if tally.points:
            note += f", {tally.points / self.progress.elapsed:,.0f} points/s"
        self.progress(tally.bytes, tally.total_bytes, note)
        self.progress.show()  # no sooner: it takes a thread, and the workers had to be forked first

    def finished(self, outcome: Outcome) -> None:
        if outcome.summary is None:
            messages.error(f"{outcome.source}: {outcome.error}")
            return
        for note in outcome.summary.notes:
            messages.detail(f"note: {note}")
        if outcome.status == "kept":
            messages.detail(f"{outcome.target}: already done")
        else:
            messages.detail(f"{outcome.source} -> {outcome.target}: {summary_line(outcome.summary)}")

    def workers_changed(self, address: str, waiting: bool) -> None:
        self.progress.workers_changed(address, waiting)

    def reword(self, message: str) -> str:
        return messages.with_flags(message)


def conclude(outcomes: list[Outcome], seconds: float) -> None:
    """The notes that -v has not shown, and one line of totals."""
    if messages.verbosity < messages.VERBOSE:
        _say_notes(outcomes)
    written = [outcome.summary for outcome in outcomes if outcome.status == "written" and outcome.summary]
    line = f"{messages.counted(len(written), 'file')} written"
    if written:
        points = sum(summary.points for summary in written)
        size = sum(summary.info.size for summary in written)
        line += f" ({messages.counted(points, 'point')}, {size:,} bytes of streams)"
    counts = Counter(outcome.status for outcome in outcomes)
    if counts["kept"]:
        line += f", {counts['kept']:,} already done"
    if counts["failed"]:
        line += f", {counts['failed']:,} failed"
    messages.say(f"{line}, in {seconds:.1f} s")


def _say_notes(outcomes: list[Outcome]) -> None:
    """Notes that differ only in their figures are told once, so that they do not bury the errors."""
    by_wording = defaultdict(list)
    for outcome in outcomes:
        for note in outcome.summary.notes if outcome.summary else ():
            by_wording[re.sub(r"[\d.,]+", "", note)].append((outcome.source, note))
    for (source, note), *others in by_wording.values():
        likewise = f" (likewise {messages.counted(len(others), 'other file')})" if others else ""
        messages.say(f"note: {source}: {note}{likewise}")
