"""The wording of the line that ends `encode` and `decode`."""

from pcacodec.cli import messages
from pcacodec.summary import Info, Summary


def summary_line(summary: Summary) -> str:
    """What follows "IN -> OUT: "."""
    info, points = summary.info, messages.counted(summary.points, "point")
    source_points = info.source_points
    if summary.points not in (info.points, source_points):
        return f"{points} of {info.points:,}"
    if source_points != info.points:
        points = f"{messages.counted(info.points, 'point')} for {source_points:,}"
    parts = [points, f"{info.size:,} bytes"]
    if source_points:
        sizes = {"geometry": info.bytes.geometry, "colour": info.bytes.colour, "other": info.bytes.other}
        parts += [f"{name} {8 * size / source_points:.3f} bpp" for name, size in sizes.items() if size]
    if summary.verified:
        parts.append("verified")
    parts += [order_kept(info), positions_kept(info), *properties_changed(info)]
    if info.colour == "exact":
        parts.append("colour exact")
    elif summary.psnr_y is not None:
        parts.append(f"Y-PSNR {summary.psnr_y:.2f} dB")
    if summary.position_error and not info.visual:
        parts.append(f"positions moved by at most {summary.position_error:.3g}")
    return ", ".join(parts)


def positions_kept(info: Info) -> str:
    if info.visual and info.positions != "exact":
        moves = f"{info.visual.moved_rms:.3g} RMS and at most {info.visual.moved_most:.3g}"
        how = f"filled from cells of {info.visual.cell:.3g}" if info.visual.cell else info.positions
        return f"positions {how} and moved by {moves}"
    if info.position_step:
        return f"positions rounded to steps of {info.position_step:.3g}"
    return {"exact": "positions exact", "absent": "positions left out"}.get(info.positions, "positions as encoded")


def properties_changed(info: Info) -> list[str]:
    changes = ["normals lossy"] if info.visual and info.visual.lossy_normals else []
    changes += [f"{name} dropped" for name in info.dropped]
    return changes + [f"{name} rounded to steps of {step:g}" for name, step in info.rounded.items()]


def order_kept(info: Info) -> str:
    return "order kept" if info.ordered else "order not kept"


def settings_line(summary: Summary) -> str:
    """The line that -v adds."""
    info = summary.info
    rate = [] if info.rate is None else [f"rate {info.rate:.3g}"]
    weights = [f"{use} weights {digest}" for use, digest in info.weights.items()]
    return ", ".join([info.model, f"preset {info.preset}", *rate, *weights, messages.counted(info.tiles, "tile")])
