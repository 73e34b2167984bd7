"""`pcacodec decode`."""

import os
import re
from contextlib import suppress
from io import BufferedReader
from typing import Any, cast

import click

from pcacodec.batch.jobs import Decoding
from pcacodec.cli import options
from pcacodec.cli.convert import convert
from pcacodec.cli.help_sections import SectionedCommand, heading
from pcacodec.stream.container import SEQUENCE_START, is_sequence

EXAMPLES = """\b
Examples:
  pcacodec decode scan.bin back.ply
  pcacodec decode colours.bin back.ply --geometry positions.ply
  pcacodec decode survey.bin corner.laz --box 0 0 -inf 50 50 inf
  pcacodec decode scan.bin preview.ply --level 2
  pcacodec decode streams/ back/
  pcacodec decode show.pcac frames/ --frames 100:130
  pcacodec decode scan.bin /dev/null"""


def _frame_slice(_context: click.Context, _option: click.Parameter, text: str | None) -> slice | None:
    if text is None:
        return None
    if re.fullmatch("[0-9]{1,18}", text):
        return slice(int(text), int(text) + 1)
    ends = re.fullmatch("(-?[0-9]{1,18})?:(-?[0-9]{1,18})?", text)
    if not ends:
        raise click.BadParameter(f"{text!r} is neither A:B nor one frame's number")
    return slice(*(None if end is None else int(end) for end in ends.groups()))


def _is_sequence(source: str) -> bool:
    """It takes nothing out of a pipe. What cannot be read is left for the decoder to refuse."""
    if source == "-":
        return cast(BufferedReader, options.input_of(source)).peek(len(SEQUENCE_START)).startswith(SEQUENCE_START)
    if os.path.isfile(source):
        with suppress(OSError), open(source, "rb") as file:
            return is_sequence(file)
    return False


@click.command("decode", cls=SectionedCommand, epilog=EXAMPLES)
@options.source
@options.target
@heading("Main options")
@click.option("--portable", is_flag=True, help="Write what any viewer reads: float positions, 8-bit colour.")
@click.option("--box", type=float, nargs=6, metavar="X0 Y0 Z0 X1 Y1 Z1", help="Only the points within this box.")
@click.option("--level", type=click.IntRange(0), default=0, metavar="N", help="A preview, N octree levels coarser.")
@heading("Video")
@click.option("--frames", metavar="A:B", callback=_frame_slice, help="Of a sequence, only frames A to B - 1, from 0.")
@heading("What some streams need")
@click.option(
    "--geometry",
    type=click.Path(readable=False),
    metavar="REF",
    help="The cloud (or folder) with the positions that --attributes-only left out.",
)
@options.weights
@heading("Time and memory")
@options.threads
@options.device
@options.scheduler
@heading("Output and messages")
@click.option("--ascii", is_flag=True, help="Write PLY or PCD as text.")
@options.force
@options.report
@options.verbosity
def command(frames: slice | None, **arguments: Any) -> None:
    """Restore the stream IN to the point cloud OUT.

    OUT's extension chooses the format: .ply, .las, .laz or .pcd. IN and OUT may be folders, or - for stdin and stdout.
    Stdout gets the format that was encoded. The frames of a sequence go into the folder OUT, under their own names.
    """
    if frames is not None or _is_sequence(arguments["source"]):
        from pcacodec.cli.sequence import decode_frames

        decode_frames(frames=frames, **arguments)
    else:
        convert(Decoding, **arguments)
