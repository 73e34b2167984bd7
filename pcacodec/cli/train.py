"""pcacodec train"""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pcacodec.cli import messages, options, train_sparsepcac
from pcacodec.cli.progress import progress
from pcacodec.colour import DEFAULT_PRESET, PRESETS
from pcacodec.errors import OutputError
from pcacodec.system.output import claim_output

if TYPE_CHECKING:
    from pcacodec.cloud import PointCloud

EXAMPLES = """\b
Examples:
  pcacodec train multiscale meshes/ photos/ scans/ -o mine --preset default
  pcacodec train geometry --from scans/ -o mine --preset default
  pcacodec encode scan.ply scan.pcac --weights mine"""


@click.group("train", epilog=EXAMPLES)
def command() -> None:
    """Train weights on your own meshes, photos and clouds."""


def _trainer(
    model: str,
    what: str,
    presets: tuple[str, ...] = PRESETS,
    *,
    draw: str = "runs:draw_cloud",
    count: int = 800,
    needs_colour: bool = True,
) -> click.Command:
    """`draw` names the function in pcacodec.training that draws one of the `count` clouds."""
    summary = f"Train {what} on the meshes, photos and clouds in the DATA folders."

    @click.command(model, help=f"{summary}\n\nThe same command goes on with a run that was stopped.", epilog=EXAMPLES)
    @click.argument("data", nargs=-1, type=options.FOLDER)
    @click.option(
        "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Weights folder."
    )
    @click.option(
        "--from",
        "origin",
        type=options.FOLDER,
        metavar="DIR",
        help="Fine-tune DIR's weights or, where it has none, the shipped ones. Without DATA, DIR is the data too.",
    )
    @click.option("--preset", type=click.Choice(PRESETS), multiple=True, hidden=not presets, help="[default: all]")
    @click.option("--rounds", type=click.IntRange(1), help="For each network, in place of the shipped weights' number.")
    @click.option(
        "--clouds", type=click.IntRange(1), default=count, show_default=True, help="How many to draw from DATA."
    )
    @click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
    @options.force
    @options.verbosity
    def train(
        data: tuple[Path, ...],
        output: Path,
        origin: Path | None,
        preset: tuple[str, ...],
        rounds: int | None,
        clouds: int,
        seed: int,
        force: bool,
    ) -> None:
        from pkgutil import resolve_name

        from pcacodec.training.runs import draw_clouds, draw_for_validation, train_file, weights_in
        from pcacodec.training.synthesis import Corpus

        folders = data or ((origin,) if origin else ())
        if not folders:
            raise click.UsageError("Missing argument 'DATA...'.")
        if origin and origin.resolve() == output.resolve():
            raise OutputError("--from and -o need different folders, or a stopped run could not go on")
        names = {f"{model}-{each}": each for each in preset or presets} if presets else {model: DEFAULT_PRESET}
        for name in names:
            weights = output / f"{name}.safetensors"
            if weights.exists() and not force and not any(output.glob(f"{name}.*.{seed}.checkpoint")):
                raise OutputError(f"{weights} already exists: use -f to overwrite it")
        corpus, held_out = (Corpus(folders, validation, needs_colour) for validation in (False, True))
        origins = {name: weights_in(origin, name) if origin else None for name in names}
        output.mkdir(parents=True, exist_ok=True)
        for name in names:
            weights = output / f"{name}.safetensors"
            claim_output(weights, force or weights.exists())
        draw_one = resolve_name(f"pcacodec.training.{draw}")
        with progress("Drawing", "clouds") as update:
            drawn = draw_clouds(corpus, draw_one, clouds, seed, output, update)
        clips = [] if held_out.is_empty else draw_for_validation(held_out, draw_one, clouds)
        for name, its_preset in names.items():
            with progress(f"Training {name}", "rounds") as update:
                train_file(name, drawn, output, seed, rounds, update, origins[name])
            messages.say(f"Wrote {output / name}.safetensors")
            messages.say(_validation(model, clips, output, its_preset))

    return train


def _validation(model: str, clips: "list[list[PointCloud]]", weights: Path, preset: str) -> str:
    from pcacodec.evaluation.validation import FIGURES, against_shipped

    if not clips:
        return "No validation: DATA needs at least three meshes or three clouds, so that one is held out"
    figure = FIGURES[model.removesuffix("-inter")]
    percent = against_shipped(figure, clips, weights, preset)
    result = f"{percent:+.1f}% against the shipped weights" if math.isfinite(percent) else "too far apart to compare"
    return f"Validation on {len(clips)} drawn from the held-out files: {figure.name}, {result}"


command.add_command(_trainer("multiscale", "the default colour model"))
command.add_command(_trainer("lossless", "the colour model of --lossless", ()))
command.add_command(_trainer("geometry", "the geometry model", needs_colour=False))
command.add_command(
    _trainer("filling", "the filling networks of --visual", draw="filling:draw_surface", count=200, needs_colour=False)
)
_inter_trainer = partial(_trainer, draw="clips:draw_clip", count=300)
command.add_command(_inter_trainer("multiscale-inter", "the default colour model for predicted frames"))
command.add_command(_inter_trainer("lossless-inter", "the colour model of --lossless for predicted frames", ()))
command.add_command(_inter_trainer("geometry-inter", "the geometry model for predicted frames", needs_colour=False))
command.add_command(train_sparsepcac.command)
