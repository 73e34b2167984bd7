"""`pcacodec decode`."""

from pathlib import Path
from typing import Any

import click

from pcacodec.cli import options
from pcacodec.cli.convert import Run
from pcacodec.cli.jobs import Decoding

EXAMPLES = """\b
Examples:
  pcacodec decode scan.bin back.ply
  pcacodec decode colours.bin back.ply --geometry positions.ply
  pcacodec decode survey.bin corner.laz --box 0 0 -inf 50 50 inf
  pcacodec decode scan.bin preview.ply --level 2
  pcacodec decode streams/ back/
  pcacodec decode scan.bin /dev/null"""


@click.command("decode", epilog=EXAMPLES)
@options.source
@options.target
@click.option(
    "--geometry",
    type=click.Path(readable=False),
    callback=options.absolute,
    metavar="REF",
    help="The cloud (or folder) with the positions that --attributes-only left out.",
)
@click.option("--ascii", is_flag=True, help="Write PLY or PCD as text.")
@click.option("--box", type=float, nargs=6, metavar="X0 Y0 Z0 X1 Y1 Z1", help="Only the points within this box.")
@click.option("--level", type=click.IntRange(0), default=0, metavar="N", help="A preview, N octree levels coarser.")
@options.weights
@options.device
@options.report
@options.scheduler
@options.threads
@options.force
@options.verbosity
def command(
    source: str, target: str, force: bool, threads: int, scheduler: str | None, report: Path | None, **chosen: Any
) -> None:
    """Restore the stream IN to the point cloud OUT.

    OUT's extension chooses the format: .ply, .las, .laz or .pcd. IN and OUT may be folders, or - for stdin and stdout.
    Stdout gets the format that was encoded.
    """
    Run(source, target, force, threads, scheduler, report).convert(Decoding(**chosen))
