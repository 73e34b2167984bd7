"""Options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from pcacodec.cli import messages
from pcacodec.colour import MODELS, PRESETS
from pcacodec.errors import OutputError
from pcacodec.output import is_device

Command = TypeVar("Command", bound=Callable[..., object])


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
        os.environ["OMP_NUM_THREADS"] = str(count)  # torch reads it when imported
    return count or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


force = click.option("-f", "--force", is_flag=True, help="Overwrite existing output.")
threads = click.option(
    "-T",
    "--threads",
    type=click.IntRange(0, 1024),
    default=0,
    metavar="N",
    callback=_count_threads,
    help="Threads to use.  [default: 0, one a core]",
)
model = click.option(
    "--model",
    type=click.Choice(MODELS),
    default=MODELS[0],
    envvar="PCACODEC_MODEL",
    show_default=True,
    show_envvar=True,
    help="The colour model.",
)
preset = click.option(
    "--preset", type=click.Choice(PRESETS), default="default", show_default=True, help="Trade time against size."
)
weights = click.option(
    "--weights", type=click.Path(path_type=Path), metavar="DIR", help="A folder of weights from `pcacodec train`."
)
device = click.option("--device", metavar="NAME", help="Where torch runs: cpu, cuda, cuda:1.  [default: a GPU if any]")


def check_output(path: Path, force: bool, *inputs: Path | None) -> None:
    """Refuses, before any slow work, an output that would destroy an input or, without -f, any other file."""
    if path.is_file() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise OutputError(f"{path} is also an input: name another output")
    if is_device(path):
        return
    if path.is_dir():
        raise OutputError(f"{path} is a folder: name a file")
    if path.exists() and not force:
        raise OutputError(f"{path} already exists: use -f to overwrite it")
    if not path.parent.is_dir():
        raise OutputError(f"cannot write {path}: there is no folder {path.parent}")
