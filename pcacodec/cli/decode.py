"""`pcacodec decode`."""

from typing import Any

import click

from pcacodec.batch.jobs import Decoding
from pcacodec.cli import options
from pcacodec.cli.convert import convert
from pcacodec.cli.help_sections import SectionedCommand, heading

EXAMPLES = """\b
Examples:
  pcacodec decode scan.bin back.ply
  pcacodec decode colours.bin back.ply --geometry positions.ply
  pcacodec decode survey.bin corner.laz --box 0 0 -inf 50 50 inf
  pcacodec decode scan.bin preview.ply --level 2
  pcacodec decode streams/ back/
  pcacodec decode scan.bin /dev/null"""


@click.command("decode", cls=SectionedCommand, epilog=EXAMPLES)
@options.source
@options.target
@heading("Main options")
@click.option("--portable", is_flag=True, help="Write what any viewer reads: float positions, 8-bit colour.")
@click.option("--box", type=float, nargs=6, metavar="X0 Y0 Z0 X1 Y1 Z1", help="Only the points within this box.")
@click.option("--level", type=click.IntRange(0), default=0, metavar="N", help="A preview, N octree levels coarser.")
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
def command(**arguments: Any) -> None:
    """Restore the stream IN to the point cloud OUT.

    OUT's extension chooses the format: .ply, .las, .laz or .pcd. IN and OUT may be folders, or - for stdin and stdout.
    Stdout gets the format that was encoded.
    """
    convert(Decoding, **arguments)
