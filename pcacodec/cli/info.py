"""`pcacodec info`."""

import json
from dataclasses import asdict

import click

from pcacodec import api
from pcacodec.cli import messages, options
from pcacodec.cli.summary_line import order_kept, positions_kept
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
    for label, value in (_facts(info) | _sizes(info)).items():
        click.echo(messages.printable(f"{label:<12}{value}"))


def _facts(info: Info) -> dict[str, str]:
    colour = {"exact": "colour exact", "lossy": "colour lossy", "absent": "no colour"}[info.colour]
    kept = f"{colour}, {positions_kept(info)}, {order_kept(info)}"
    keeps_all = info.lossless and info.ordered and info.positions == "exact"
    rate = "" if info.rate is None else f", rate {info.rate:.3g}"
    return {
        "version": str(info.version),
        "points": f"{info.points:,} in {messages.counted(info.tiles, 'tile')}",
        "source": info.source_format.upper(),
        "properties": ", ".join(f"{name} {kind}" for name, kind in info.properties.items()),
        "kept": f"all (lossless): {kept}" if keeps_all else kept,
        "model": f"{info.model}, preset {info.preset}{rate}",
        "weights": ", ".join(f"{part} {digest}" for part, digest in info.weights.items()) or "none",
    }


def _sizes(info: Info) -> dict[str, str]:
    width = len(f"{info.size:,}")
    return {
        part: f"{size:>{width},} bytes" + (f" {8 * size / info.points:8.3f} bpp" if info.points else "")
        for part, size in (asdict(info.bytes) | {"total": info.size}).items()
    }
