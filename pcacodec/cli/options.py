"""Options that several commands share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import click

from pcacodec.cli import messages
from pcacodec.colour import MODELS, PRESETS
from pcacodec.errors import InputError, OutputError, StreamError
from pcacodec.system.output import check_output
from pcacodec.system.workers import available_cores

Command = TypeVar("Command", bound=Callable[..., object])

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _set_verbosity(context: click.Context, option: click.Parameter, count: int) -> None:
    counts = context.meta.setdefault("verbosity", {})
    counts[option.name] = count
    messages.verbosity = counts.get("verbose", 0) - counts.get("quiet", 0)


def verbosity(command: Command) -> Command:
    """-q and -v. They act on `messages` and `progress`; the command gets no argument."""
    for flags, text in (("-v", "--verbose"), "Say more."), (("-q", "--quiet"), "Only errors; twice, not even those."):
        option = click.option(*flags, count=True, expose_value=False, is_eager=True, callback=_set_verbosity, help=text)
        command = option(command)
    return command


def _count_threads(_context: click.Context, _option: click.Parameter, count: int) -> int:
    if count:
        os.environ["OMP_NUM_THREADS"] = str(count)  # for torch
    return count or available_cores()


def absolute(_context: click.Context, _option: click.Parameter, name: str | None) -> Path | None:
    """For a path that a cluster's workers must find from working folders of their own."""
    return None if name is None else Path(name).absolute()


def _steps_by_name(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, float]:
    steps = {}
    for pair in pairs:
        name, _, step = pair.rpartition("=")
        if not name:
            raise click.BadParameter(f"{pair!r} is not NAME=STEP, such as intensity=0.01")
        steps[name] = click.FLOAT(step)
    return steps


force = click.option("-f", "--force", is_flag=True, help="Overwrite existing output.")
threads = click.option(
    "-T",
    "--threads",
    type=click.IntRange(0, 1024),
    default=0,
    metavar="N",
    callback=_count_threads,
    help="Cores to use; by default, or with 0, all.",
)
model = click.option(
    "--model",
    type=click.Choice(MODELS),
    metavar="NAME",
    default=MODELS[0],
    envvar="PCACODEC_MODEL",
    show_default=True,
    show_envvar=True,
    help=f"The colour model: {' or '.join(MODELS)}.",
)
preset = click.option(
    "--preset",
    type=click.Choice(PRESETS),
    default="default",
    metavar="NAME",
    help=f"Time against size: {', '.join(PRESETS)}.",
)
weights = click.option(
    "--weights",
    type=click.Path(readable=False),
    callback=absolute,
    metavar="DIR",
    help="A folder of weights from `pcacodec train`.",
)
visual = click.option("--visual", is_flag=True, help="Keep what the eye sees: the points may move, merge or change.")
cell = click.option("--cell", type=int, metavar="1..8", help="With --visual: code cells this many voxels wide.")
size = click.option("--size", metavar="BYTES", help="The best stream within this size, such as 250k or 1.5M.")
drop = click.option("--drop", multiple=True, metavar="NAME", help="Leave out a property. May be repeated.")
round_to = click.option(
    "--round",
    multiple=True,
    metavar="NAME=STEP",
    callback=_steps_by_name,
    help="Round a property to multiples of STEP. May be repeated.",
)
device = click.option("--device", metavar="NAME", help="Where torch runs: cpu, cuda, cuda:1.  [default: a GPU if any]")
source = click.argument("source", metavar="IN", type=click.Path(readable=False, allow_dash=True))
target = click.argument("target", metavar="OUT", type=click.Path(readable=False, allow_dash=True))
report = click.option(
    "--report",
    type=click.Path(readable=False, allow_dash=True),
    metavar="F",
    help="Write a row for each file: CSV if F ends in .csv, else JSON lines.",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, over shared storage.")


def input_of(name: str) -> Path | BinaryIO:
    """The path, or stdin for "-". It is refused if the command's stdout would be written into it."""
    if name == "-" and (not sys.stdin or sys.stdin.isatty()):
        raise InputError("nothing is piped to stdin: pipe a file in, or name one")
    source = sys.stdin.buffer if name == "-" else Path(name)
    if sys.stdout:
        check_output(sys.stdout.buffer, True, source)
    return source


@contextmanager
def named_input(name: str) -> Iterator[Path | BinaryIO]:
    """As `input_of`. A fault that the block finds in a stream is given its name."""
    try:
        yield input_of(name)
    except StreamError as error:
        raise StreamError(f"{'stdin' if name == '-' else name}: {error}") from error


def stdout(text: bool = False) -> BinaryIO:
    if not sys.stdout or (sys.stdout.isatty() and not text):
        raise OutputError("binary data does not go to a terminal: redirect stdout, or name a file")
    return sys.stdout.buffer
