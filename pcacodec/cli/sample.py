"""`pcacodec sample`."""

from pathlib import Path

import click

from pcacodec import formats
from pcacodec.cli import messages, options
from pcacodec.sample import sample_cloud
from pcacodec.system.output import claim_output


@click.command("sample", epilog="\b\nExample:\n  pcacodec sample sample.ply")
@options.target
@options.force
@options.verbosity
def command(target: str, force: bool) -> None:
    """Generate a small cloud to try things on: a voxelised planet."""
    if target != "-":
        claim_output(Path(target), force)
    cloud = sample_cloud()
    formats.write(options.stdout() if target == "-" else target, cloud)
    messages.say(f"{target}: {messages.counted(len(cloud), 'point')}")
