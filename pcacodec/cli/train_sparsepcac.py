"""pcacodec train sparsepcac"""

from dataclasses import replace
from pathlib import Path

import click

from pcacodec.cli import messages, options
from pcacodec.cli.progress import progress
from pcacodec.colour.sparsepcac import NAME, PRIORS
from pcacodec.core.weights import load_weights
from pcacodec.errors import OutputError, WeightsError
from pcacodec.system.output import claim_output
from pcacodec.training.sparsepcac_recipes import RECIPES


@click.command("sparsepcac")
@click.argument("data", nargs=-1, required=True, type=options.FOLDER)
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Weights folder.")
@click.option("--recipe", type=click.Choice(RECIPES), default="quick", show_default=True, help="paper needs a GPU.")
@click.option("--steps", type=click.IntRange(1), help="In place of the recipe's.")
@click.option("--prior", type=click.Choice(PRIORS), default="joint", show_default=True, help="The entropy model.")
@click.option(
    "--transform", type=options.FOLDER, help="Keep the encoder and decoder of these weights; train only a new prior."
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
@click.option("--bfloat16", is_flag=True, help="Much faster on a processor that has it, and much slower on others.")
@options.device
@options.threads
@options.force
@options.verbosity
def command(
    data: tuple[Path, ...],
    output: Path,
    recipe: str,
    steps: int | None,
    prior: str,
    transform: Path | None,
    seed: int,
    bfloat16: bool,
    device: str | None,
    threads: int,
    force: bool,
) -> None:
    """Train SparsePCAC's seven rates on the meshes, photos and scans in the DATA folders.

    The same command goes on with a run that was stopped. Use the result with --weights.
    """
    import torch

    from pcacodec.colour.sparsepcac.convolution import convolution_device
    from pcacodec.training.sparsepcac import CHECKPOINT, Trainer
    from pcacodec.training.synthesis import Corpus

    weights = output / f"{NAME}.safetensors"
    if weights.exists() and not (force or (output / CHECKPOINT).exists()):
        raise OutputError(f"{weights} already exists: use -f to overwrite it")
    if transform is not None and not (transform / weights.name).exists():
        raise WeightsError(f"{transform} holds no {weights.name}")
    torch.set_num_threads(threads)
    plan = replace(RECIPES[recipe], steps=steps or RECIPES[recipe].steps)
    frozen = None if transform is None else load_weights(NAME, transform)
    trainer = Trainer(Corpus(data), plan, convolution_device(device), prior, frozen, seed, bfloat16)
    output.mkdir(parents=True, exist_ok=True)
    claim_output(weights, force or weights.exists())
    with progress("Training", "steps") as update:
        smoothed = None
        for loss in trainer.run(output):
            smoothed = loss if smoothed is None else 0.99 * smoothed + 0.01 * loss
            update(trainer.step, plan.steps, note=f"loss {smoothed:.3f}")
    messages.say(f"Wrote {weights}")
