"""The options of `pcacodec encode`, as a sweep takes them."""

import copy
from dataclasses import fields
from typing import Any

import click

from pcacodec.cli import encode
from pcacodec.evaluation.sweep import SEQUENCE_OPTIONS
from pcacodec.options import Options

HEADING = "Options of encode, for a sweep; repeat one to try several values"


def add_encoder_options(command: click.Command) -> list[str]:
    """Gives the command those of the encoder's options that it lacks, and returns their names."""
    wanted = {field.name for field in fields(Options)} | set(SEQUENCE_OPTIONS)
    wanted -= {option.name for option in command.params}
    options = [each for each in encode.command.params if isinstance(each, click.Option) and each.name in wanted]
    for option in map(_repeatable, options):
        vars(option)["heading"] = HEADING
        command.params.append(option)
    return [str(option.name) for option in options]


def given_values(arguments: dict[str, Any]) -> dict[str, list[Any]]:
    """All values of each option that has any. An option that `encode` itself repeats, such as --drop, has one."""
    repeated_by_encode = {option.name for option in encode.command.params if option.multiple}
    return {
        name: list(value) if isinstance(value, tuple) and name not in repeated_by_encode else [value]
        for name, value in arguments.items()
        if value
    }


def _repeatable(option: click.Option) -> click.Option:
    if option.is_flag or option.multiple or option.callback:
        return copy.copy(option)
    summary = (option.help or "").partition("  [default")[0]
    return click.Option(option.opts, type=option.type, metavar=option.metavar, help=summary, multiple=True)
