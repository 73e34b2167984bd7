"""Figures as Markdown tables, aligned so that they read as well in a terminal."""

import math
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]

NARROWEST = 3  # the least that Markdown takes for the rule under a heading


def markdown(head: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1, notes: int = 0) -> str:
    """The first `labels` columns and the last `notes` are set to the left, the figures between them to the right."""
    columns = []
    for place, column in enumerate(zip(head, *rows, strict=True)):
        cells = [cell.replace("|", "\\|") for cell in column]
        width = max(NARROWEST, *map(len, cells))
        if labels <= place < len(head) - notes:
            heading, *body = (cell.rjust(width) for cell in cells)
            rule = ":".rjust(width, "-")
        else:
            heading, *body = (cell.ljust(width) for cell in cells)
            rule = "-" * width
        columns.append([heading, rule, *body])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def figure(value: float | None, style: str, unit: str = "") -> str:
    """A dash stands for a figure that does not exist."""
    return "-" if value is None or math.isnan(value) else f"{value:{style}}{unit}"


def named_weights(digests: dict[str, str]) -> str:
    return ", ".join(f"{use} {digest}" for use, digest in digests.items())
