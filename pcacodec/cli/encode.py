"""`pcacodec encode`."""

from typing import Any

import click

from pcacodec.batch.jobs import Encoding
from pcacodec.cli import options
from pcacodec.cli.convert import convert
from pcacodec.cli.help_sections import SectionedCommand, heading
from pcacodec.errors import OptionError
from pcacodec.options import DEFAULT_RATE
from pcacodec.sequence import DEFAULT_KEYINT

EXAMPLES = """\b
Examples:
  pcacodec encode scan.ply scan.bin --rate 3
  pcacodec encode scan.ply scan.bin --visual --size 250k
  pcacodec encode survey.laz survey.bin --lossless --verify
  pcacodec encode scan.ply scan.bin --psnr 38 --precision 0.001
  pcacodec encode scans/ streams/ --report report.csv
  pcacodec encode frames/ show.pcac --fps 30 --visual --bitrate 8M
  gunzip -c scan.ply.gz | pcacodec encode - scan.bin"""


@click.command("encode", cls=SectionedCommand, epilog=EXAMPLES)
@options.source
@options.target
@heading("Main options")
@click.option(
    "--rate",
    type=float,
    metavar="1..7",
    help=f"Quality of colour, and with --visual of shape; 7 is the highest.  [default: {DEFAULT_RATE}]",
)
@options.visual
@click.option("--lossless", is_flag=True, help="Keep all: the colour and the order too.")
@heading("In place of --rate")
@options.size
@click.option("--psnr", type=float, metavar="DB", help="The smallest stream that reaches this Y-PSNR.")
@click.option("--bpp", type=float, metavar="B", help="The best colour within this many bits a point.")
@heading("Models")
@options.preset
@options.model
@options.weights
@heading("Positions and order")
@options.cell
@click.option("--precision", type=float, metavar="P", help="Round positions to multiples of P.")
@click.option("--bits", type=int, metavar="N", help="Round positions to N bits along the longest axis.")
@click.option("--keep-order", is_flag=True, help="Keep the order of the points, even where it has no meaning.")
@click.option("--any-order", is_flag=True, help="Let the order go, even with --lossless or for LAS.")
@click.option("--attributes-only", is_flag=True, help="Leave out positions: decode will need --geometry.")
@heading("Other properties")
@options.drop
@options.round_to
@heading("Video")
@click.option("--fps", type=float, metavar="N", help="Make one stream of the folder IN, at N frames a second.")
@click.option("--keyint", type=int, metavar="N", help=f"Frames between seek points.  [default: {DEFAULT_KEYINT}]")
@click.option("--bitrate", metavar="BITS", help="Hold this many bits a second, such as 8M.")
@heading("Time and memory")
@options.threads
@click.option("--tile-points", type=int, metavar="N", help="Points a tile: fewer take less memory and more bits.")
@options.device
@options.scheduler
@heading("Output and messages")
@options.force
@click.option("--verify", is_flag=True, help="Decode and compare before keeping the output.")
@options.report
@options.verbosity
def command(fps: float | None, keyint: int | None, bitrate: str | None, **arguments: Any) -> None:
    """Compress the point cloud IN (PLY, LAS, LAZ or PCD) to the stream OUT.

    Only colour is lossy. Every point, its position and its other properties come back exactly, and in their order
    where that has meaning. --visual lets the points change too, for a far smaller stream. IN and OUT may be folders,
    or - for stdin and stdout.
    """
    if fps is not None:
        from pcacodec.cli.sequence import encode_frames

        encode_frames(fps=fps, keyint=keyint, bitrate=bitrate, **arguments)
    elif keyint is not None or bitrate is not None:
        raise OptionError("`keyint` and `bitrate` are for a sequence: give its `fps`")
    else:
        convert(Encoding, **arguments)
