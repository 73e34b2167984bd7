"""The wording of the line that ends `encode` and `decode`."""

from pcacodec.cli import messages
from pcacodec.summary import Summary


def summary_line(summary: Summary) -> str:
    """What follows "IN -> OUT: "."""
    info, points = summary.info, messages.counted(summary.points, "point")
    if summary.points != info.points:
        return f"{points} of {info.points:,}"
    parts = [points, f"{info.size:,} bytes"]
    if info.points:
        sizes = {"geometry": info.bytes.geometry, "colour": info.bytes.colour, "other": info.bytes.other}
        parts += [f"{name} {8 * size / info.points:.3f} bpp" for name, size in sizes.items() if size]
    if summary.psnr_y is not None:
        parts.append("colour exact" if info.lossless else f"Y-PSNR {summary.psnr_y:.2f} dB")
    if summary.position_error is not None:
        parts.append(f"positions moved by at most {summary.position_error:.3g}")
    return ", ".join(parts)


def settings_line(summary: Summary) -> str:
    """The line that -v adds."""
    info = summary.info
    rate = [] if info.rate is None else [f"rate {info.rate:.3g}"]
    return ", ".join([info.model, f"preset {info.preset}", *rate, messages.counted(info.tiles, "tile")])
