"""`pcacodec pose`. Each command imports what it needs, so that --help works without the extra."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import click

from pcacodec.cli import messages, options
from pcacodec.cli.progress import progress
from pcacodec.errors import InputError, OptionError, OutputError
from pcacodec.pose.config import CONFIGS
from pcacodec.pose.frame import MILLIMETRES, camera_matrix
from pcacodec.system.output import claim_output

PATH = click.Path(readable=False, path_type=Path)
UNIT = click.Choice(list(MILLIMETRES))
COUNT = click.IntRange(min=1)

dataset_folder = click.argument("root", metavar="DATASET", type=PATH)
object_choice = click.option(
    "--object", "ids", type=int, multiple=True, metavar="ID", help="Only this object; repeatable."
)


def split_choice(default: str) -> Callable[[options.Command], options.Command]:
    return click.option("--split", default=default, show_default=True, help="The folder of DATASET to use.")


@click.group("pose")
def command() -> None:
    """Estimate 6D object poses in RGB-D frames with FFB6D. A DATASET is a folder in BOP layout."""


@command.command("object")
@click.argument("mesh", type=PATH)
@click.option("--unit", type=UNIT, default="mm", show_default=True, help="The unit of MESH.")
@click.option("--keypoints", type=click.IntRange(3, 64), default=8, show_default=True, help="How many to pick.")
def describe_object(mesh: Path, unit: str, keypoints: int) -> None:
    """Print a mesh's keypoints, centre, radius and diameter, as JSON in millimetres."""
    from pcacodec.pose.keypoints import describe
    from pcacodec.pose.mesh import read_mesh

    click.echo(json.dumps(describe(read_mesh(mesh, unit), keypoints).to_json()))


@command.command()
@dataset_folder
@click.option("-o", "--output", type=PATH, default="pose-check", show_default=True, help="A folder for the pictures.")
@click.option("--frames", type=COUNT, default=12, show_default=True, help="How many, spread over the split.")
@split_choice("train")
@object_choice
@options.force
@options.verbosity
def check(root: Path, output: Path, frames: int, split: str, ids: tuple[int, ...], force: bool) -> None:
    """Draw the true labels, centres and keypoints on a data set's frames."""
    from pcacodec.pose import pictures
    from pcacodec.pose.bop import Dataset
    from pcacodec.pose.keypoints import describe_all

    dataset = Dataset(root, split, ids)
    count = min(frames, len(dataset.shots))
    shots = [dataset.shots[index * len(dataset.shots) // count] for index in range(count)]
    examples = {output / f"{shot.name}.png": dataset.load(shot) for shot in shots}
    output.mkdir(parents=True, exist_ok=True)
    for path in examples:
        claim_output(path, force)
    objects = describe_all(dataset.meshes)
    for path, example in examples.items():
        pictures.write_picture(path, pictures.draw_truth(example, objects))
    messages.say(f"{output}: {messages.counted(count, 'picture')}")


@command.command()
@dataset_folder
@click.option("-o", "--output", type=PATH, default="pose.safetensors", show_default=True, help="The checkpoint.")
@click.option("--config", "size", type=click.Choice(list(CONFIGS)), help="[default: paper on a GPU, else small]")
@click.option("--steps", type=COUNT, help="[default: the configuration's]")
@click.option("--batch", type=click.IntRange(min=2), help="Samples a step.  [default: the configuration's]")
@click.option("--fusion/--no-fusion", default=True, help="Without it, the branches meet only at the heads.")
@click.option("--backbone", type=PATH, metavar="F", help="ResNet weights (safetensors).  [default: download them]")
@click.option("--from-scratch", is_flag=True, help="Start the ResNet from random weights.")
@click.option("--hold-out", type=click.IntRange(min=2), metavar="N", help="Keep every Nth frame to report accuracy on.")
@click.option("--resume", is_flag=True, help="Go on with a stopped run; repeat its other options.")
@split_choice("train")
@object_choice
@options.device
@options.threads
@options.force
@options.verbosity
def train(
    root: Path,
    output: Path,
    size: str | None,
    steps: int | None,
    batch: int | None,
    fusion: bool,
    backbone: Path | None,
    from_scratch: bool,
    hold_out: int | None,
    resume: bool,
    split: str,
    ids: tuple[int, ...],
    device: str | None,
    threads: int,
    force: bool,
) -> None:
    """Train one network for the objects of a data set."""
    from pcacodec.pose.bop import Dataset
    from pcacodec.pose.evaluate import evaluate, trained
    from pcacodec.pose.train import Trainer, state_path
    from pcacodec.system.devices import find_device

    if backbone and from_scratch:
        raise OptionError("--backbone and --from-scratch exclude each other")
    claim_output(output, force, backbone)
    if state_path(output).exists() and not (resume or force):
        raise OutputError(f"{state_path(output)} holds a stopped run: go on with --resume, or start again with -f")
    where, dataset = find_device(device), Dataset(root, split, ids)
    on_gpu = where.type == "cuda"
    config = CONFIGS[size or ("paper" if on_gpu else "small")]
    config = replace(config, steps=steps or config.steps, batch=batch or config.batch, fusion=fusion)
    held = dataset.shots[hold_out - 1 :: hold_out] if hold_out else []
    shots = [shot for index, shot in enumerate(dataset.shots, 1) if not hold_out or index % hold_out]
    trainer = Trainer(dataset, shots, config, where)
    if resume:
        trainer.resume(output)
    elif not from_scratch:
        trainer.load_backbone(backbone)
    with progress("Training", "steps") as update:
        workers = min(threads - 1, 12) if on_gpu else 0
        trainer.run(output, lambda step, loss: update(step, config.steps, f"loss {loss:.3f}"), workers)
    messages.say(f"{output}: {messages.counted(config.steps, 'step')} on {messages.counted(len(shots), 'frame')}")
    if held:
        messages.say(f"held out: {_line(evaluate(dataset, held, trained(trainer.estimator, dataset)))}")


@command.command()
@click.argument("image", metavar="RGB|PCD", type=PATH)
@click.argument("depth", type=PATH, required=False)
@click.option("--checkpoint", type=PATH, required=True, metavar="F", help="From `pcacodec pose train`.")
@click.option("--camera", type=float, nargs=4, metavar="FX FY CX CY", help="In pixels; needed with DEPTH.")
@click.option("--depth-scale", type=click.FloatRange(0, min_open=True), help="Millimetres a DEPTH unit.  [default: 1]")
@click.option("--unit", type=UNIT, help="The unit of a PCD.  [default: m]")
@click.option("--overlay", type=PATH, metavar="F", help="Draw the poses on the frame (PNG or JPEG).")
@options.device
@options.threads
@options.force
def predict(
    image: Path,
    depth: Path | None,
    checkpoint: Path,
    camera: tuple[float, float, float, float] | None,
    depth_scale: float | None,
    unit: str | None,
    overlay: Path | None,
    device: str | None,
    threads: int,
    force: bool,
) -> None:
    """Print the poses in a colour and a depth image, or in an organised PCD, as JSON."""
    from pcacodec.pose import pictures
    from pcacodec.pose.clouds import read_organised
    from pcacodec.pose.estimator import Estimator
    from pcacodec.pose.images import read_frame
    from pcacodec.system.devices import find_device

    if overlay:
        pictures.check_suffix(overlay, pictures.PICTURE_SUFFIXES)
        claim_output(overlay, force, image, depth, checkpoint)
    if depth is not None:
        if camera is None or unit:
            raise OptionError("images need --camera FX FY CX CY, and take --depth-scale in place of --unit")
        frame = read_frame(image, depth, camera_matrix(*camera), depth_scale or 1)
    elif image.suffix.lower() != ".pcd":
        raise InputError(f"depth is missing: name a depth image after {image}, or give an organised PCD")
    elif camera or depth_scale:
        raise OptionError("a PCD holds its own points: --camera and --depth-scale are for images")
    else:
        frame = read_organised(image, unit or "m")
    estimator = Estimator.load(checkpoint, find_device(device))
    poses = estimator.predict(frame)
    if overlay:
        pictures.write_picture(overlay, pictures.draw_poses(frame, poses, estimator.objects))
    click.echo(json.dumps([pose.to_json() for pose in poses]))


@command.command("eval")
@dataset_folder
@click.option("--checkpoint", type=PATH, metavar="F", help="From `pcacodec pose train`.")
@click.option("--ground-truth", "truth", is_flag=True, help="Vote with the true labels and offsets.")
@click.option("--rate", "rates", type=click.FloatRange(1, 7), multiple=True, help="Code each frame first; repeatable.")
@click.option("--plot", type=PATH, metavar="F", help="Plot accuracy against bits per point.  [rates: by default all]")
@click.option("--json", "as_json", is_flag=True, help="Print each result as a line of JSON.")
@split_choice("test")
@object_choice
@options.device
@options.threads
@options.force
@options.verbosity
def evaluate_dataset(
    root: Path,
    checkpoint: Path | None,
    truth: bool,
    rates: tuple[float, ...],
    plot: Path | None,
    as_json: bool,
    split: str,
    ids: tuple[int, ...],
    device: str | None,
    threads: int,
    force: bool,
) -> None:
    """Measure ADD and ADD-S on whole frames."""
    if truth == (checkpoint is not None):
        raise click.UsageError("give either --checkpoint or --ground-truth")
    from pcacodec.pose import pictures
    from pcacodec.pose.bop import Dataset
    from pcacodec.pose.estimator import Estimator
    from pcacodec.pose.evaluate import evaluate, ground_truth, trained
    from pcacodec.system.devices import find_device

    if plot:
        pictures.check_suffix(plot, pictures.PLOT_SUFFIXES)
        claim_output(plot, force, checkpoint)
        import_module("matplotlib")  # if it is missing, say so before the slow work
    estimator = checkpoint and Estimator.load(checkpoint, find_device(device))
    dataset = Dataset(root, split, ids or tuple(estimator.objects if estimator else ()))
    method = trained(estimator, dataset) if estimator else ground_truth(dataset)
    measure, results = partial(evaluate, dataset, dataset.shots, method), []
    for rate in (None, *(rates or range(1, 8))) if plot else rates or (None,):
        with progress("Evaluating", "frames") as update:
            results.append(measure(rate, threads, update))
        click.echo(json.dumps(results[-1]) if as_json else _line(results[-1]))
    if plot:
        pictures.plot_rates(plot, results[0], results[1:])


def _line(result: dict) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in result.items() if name != "objects")
