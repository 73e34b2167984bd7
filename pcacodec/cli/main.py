"""The `pcacodec` program: finds the command, and turns each way of failing into one line and a status."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from pcacodec import __version__
from pcacodec.cli import messages
from pcacodec.errors import MissingExtraError
from pcacodec.system.address_space import memory_limit
from pcacodec.system.failures import describe, is_bug
from pcacodec.system.signals import Interrupted, raise_on_signals
from pcacodec.system.tuning import tune_for_coding

# Command NAME is `command` in pcacodec/cli/NAME.py, imported only when it runs.
COMMANDS = {
    "encode": "Compress a point cloud, or a folder of them.",
    "decode": "Restore a point cloud, or a folder of them.",
    "info": "Show what a stream holds, without decoding it.",
    "eval": "Say what a decoded cloud lost, or sweep the rates.",
    "sample": "Generate a small cloud to try things on.",
    "benchmark": "Measure size and speed on a folder of clouds.",
    "train": "Train a model's weights.",
    "pose": "Estimate object poses in RGB-D frames.",
}
EXTRA_OF_MODULE = {
    "torch": "sparsepcac",
    "constriction": "sparsepcac",
    "spconv": "cuda",
    "matplotlib": "eval",
    "dask": "cluster",
    "distributed": "cluster",
    "PIL": "train",
    "cv2": "pose",
    "trimesh": "pose",
    "huggingface_hub": "pose",
}
TORCH_COMMANDS = ("train", "pose")


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"pcacodec.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        running = command.commands.get(rest[0]) if isinstance(command, click.Group) and rest else command
        messages.flags = _flags_of(running) if running else {}
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def _flags_of(command: click.Command) -> dict[str, str]:
    """Each option's flag, under the name of the Python argument that it stands for."""
    flags = {}
    for option in command.params:
        if isinstance(option, click.Option):
            flag = max(option.opts, key=len)
            flags[flag.removeprefix("--").replace("-", "_")] = flag
    if "force" in flags:
        flags["overwrite"] = "-f"
    return flags


def _print_version(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if not wanted:
        return
    lines = [f"pcacodec {__version__}"]
    if context.params["verbose"]:
        from pcacodec.core.cpu import BUILD

        lines.append(f"vector build: {BUILD}")
    click.echo("\n".join(lines))
    context.exit()


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  pcacodec sample sample.ply
  pcacodec encode sample.ply sample.bin --rate 3
  pcacodec decode sample.bin back.ply
  pcacodec eval sample.ply back.ply""",
)
@click.option("-V", "--version", is_flag=True, expose_value=False, callback=_print_version, help="Show the version.")
@click.option("-v", "--verbose", is_flag=True, is_eager=True, help="With --version: also which vector build runs.")
def cli(verbose: bool) -> None:
    """A learned point cloud codec. Only colour is lossy: positions and all else come back exactly."""
    if verbose:
        raise click.UsageError("-v goes after the command's name")


def main() -> NoReturn:
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command not in TORCH_COMMANDS:
        tune_for_coding()
    status = _run(command) if memory_limit() is None else _run_supervised(command)
    gc.freeze()  # spares the collections at shutdown
    sys.exit(status)


def _run(command: str) -> int:
    try:
        with raise_on_signals():
            cli.main(prog_name="pcacodec")
    except SystemExit as done:  # also click's silent answer to a broken pipe
        return int(done.code or 0)
    except Interrupted as stop:
        with suppress(OSError):  # the terminal may be gone
            messages.error("interrupted" if stop.number == signal.SIGINT else "terminated")
        os._exit(stop.exit_status)  # outputs are cleaned up by now; do not wait for tiles still being coded
    except ModuleNotFoundError as error:
        if error.name not in EXTRA_OF_MODULE:
            raise
        messages.error(str(MissingExtraError("pose" if command == "pose" else EXTRA_OF_MODULE[error.name])))
    except Exception as error:
        if is_bug(error):
            raise
        messages.error(describe(error))
    _drop_unwritable_output()
    return 1


def _run_supervised(command: str) -> int:
    try:
        from pcacodec.system.supervisor import supervise

        return supervise(lambda: _run(command))
    except (MemoryError, OSError) as error:
        messages.error(describe(error))
        return 1


def _drop_unwritable_output() -> None:
    """Python would try it once more at exit, and complain at length."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
