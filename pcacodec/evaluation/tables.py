"""Figures as Markdown tables, aligned so that they read as well in a terminal."""

import math
from collections.abc import Sequence


def markdown(head: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are set to the left, the others to the right."""
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (head, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width if at < labels else "-" * (width - 1) + ":" for at, width in enumerate(widths)])
    sides = ["<" if at < labels else ">" for at in range(len(widths))]
    lines = (
        " | ".join(f"{c:{side}{width}}" for c, side, width in zip(row, sides, widths, strict=True)) for row in cells
    )
    return "\n".join(f"| {line} |" for line in lines)


def figure(value: float, style: str, unit: str = "") -> str:
    """A dash stands for a figure that does not exist."""
    return "-" if math.isnan(value) else f"{value:{style}}{unit}"
