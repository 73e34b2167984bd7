"""Headings among the options in --help."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., object])


def heading(title: str) -> Callable[[Function], Function]:
    """Heads the options that are declared below it, down to the next heading. It needs a `SectionedCommand`."""

    def decorate(function: Function) -> Function:
        # Decorators apply from the bottom up, so the options under later headings have theirs already.
        for option in vars(function)["__click_params__"]:
            vars(option).setdefault("heading", title)
        return function

    return decorate


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        title = "Options"
        for option in self.get_params(ctx):
            title = getattr(option, "heading", title)  # --help joins the last section
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections[title].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
