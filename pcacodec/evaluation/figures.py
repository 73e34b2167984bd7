"""Figures that are saved to files. They need matplotlib, but no display and no GPU."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pcacodec.errors import MissingExtraError, OutputError
from pcacodec.system.output import atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
DOTS_PER_INCH = 130


def check_figure(path: Path) -> None:
    """Refuses, before any slow work, a figure that could not be drawn."""
    if path.suffix.lower() not in EXTENSIONS:
        raise OutputError(f"cannot tell the picture format of {path}: end its name in .png, .svg, .pdf or .jpg")
    try:
        import matplotlib  # noqa: F401
    except ModuleNotFoundError:
        raise MissingExtraError("eval") from None


@contextmanager
def saved_figure(path: Path, width: float, height: float) -> Iterator["Figure"]:
    """An empty figure of this size in inches, which is saved when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    # Names come from users' files: a $ in one is no formula, and a letter that the font lacks is no cause for alarm.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Data has no positive values")
        figure = Figure((width, height), dpi=DOTS_PER_INCH, layout="constrained")
        yield figure
        with atomic_output(path) as file:
            figure.savefig(file, format=path.suffix.lower().removeprefix("."))
