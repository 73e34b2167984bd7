"""`evaluate`: all that a decoded cloud lost of its reference."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pcacodec.api import Cloud
from pcacodec.cloud import ChunkedCloud, packed_colour
from pcacodec.errors import InputError, OptionError
from pcacodec.evaluation.changes import Changes, find_changes
from pcacodec.evaluation.inputs import Decoding, open_cloud, open_decoded
from pcacodec.evaluation.metadata import metadata_changes
from pcacodec.evaluation.pair import Pair
from pcacodec.evaluation.psnr import PERFECT, Psnr, combined_psnr, measure_psnr
from pcacodec.evaluation.render import Picture
from pcacodec.evaluation.slabs import cut_into_slabs

ORDER, METADATA, COLOUR_WORDS = "order", "metadata", ("colour", "color")


@dataclass(frozen=True)
class Quality:
    """How a decoded cloud compares with its reference.

    PSNR is in dB. It is infinite where the colours are equal, and None unless both clouds have coloured points.
    """

    psnr_y: float | None
    psnr_u: float | None
    psnr_v: float | None
    psnr_yuv: float | None  # (6 Y + U + V) / 8
    same_positions: bool  # if not, PSNR compares each point with its nearest neighbour
    psnr_y_per_point: float | None  # with duplicates not averaged; None if the positions differ
    changed: list[str]  # the properties whose values differ, or that are missing, extra or retyped
    same_order: bool
    same_metadata: bool
    differences: list[str]  # in words, all that differs and is not ignored
    weights: dict[str, str] = field(default_factory=dict)  # if a stream was decoded, the digests of its weights

    @property
    def verdict(self) -> str:
        return f"the clouds differ in {'; '.join(self.differences) or 'nothing'}"


@np.errstate(all="ignore")
def evaluate(
    reference: Cloud,
    decoded: Cloud,
    *,
    exact: bool = False,
    ignore: str | Iterable[str] = (),
    render: Path | str | None = None,
    view: str | None = None,
    weights: Path | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Quality:
    """Compares the positions, every property, the order and the metadata, and measures the colour's PSNR.

    Each cloud is anything that `encode` takes. `decoded` may also be a stream, to which `weights`, `device` and
    `threads` apply. With `exact`, any difference that is not named in `ignore` raises `InputError`. `render` is a
    picture to draw of both clouds, from the side that `view` names.
    """
    picture = Picture(Path(render), view) if render else None
    with (
        open_cloud(reference) as old,
        open_decoded(decoded, old, Decoding(weights, device, threads)) as (new, digests),
    ):
        quality = replace(compare(old, new, ignore, picture), weights=digests)
    if exact and quality.differences:
        raise InputError(quality.verdict)
    return quality


@np.errstate(all="ignore")
def compare(
    reference: ChunkedCloud, decoded: ChunkedCloud, ignore: str | Iterable[str] = (), picture: Picture | None = None
) -> Quality:
    """As `evaluate`, for clouds that are open already."""
    pair = Pair(reference, decoded)
    ignored = _ignored_names(ignore, pair)
    changes = find_changes(pair, ignored)
    psnr = _colour_quality(pair, changes, picture)
    if psnr and psnr.shuffled_duplicates:
        changes = changes._replace(same_order=False)
    metadata = metadata_changes(reference.source, decoded.source)
    return Quality(
        psnr_y=psnr.y if psnr else None,
        psnr_u=psnr.u if psnr else None,
        psnr_v=psnr.v if psnr else None,
        psnr_yuv=combined_psnr(psnr.y, psnr.u, psnr.v) if psnr else None,
        same_positions=changes.same_positions,
        psnr_y_per_point=psnr.y_per_point if psnr and changes.same_positions else None,
        changed=[name for name in pair.shared if name in changes.names + pair.retyped] + pair.missing + pair.extra,
        same_order=changes.same_order,
        same_metadata=not metadata,
        differences=_in_words(pair, changes, metadata, ignored),
    )


def _ignored_names(ignore: str | Iterable[str], pair: Pair) -> set[str]:
    """`ignore`, with the names of the colour's channels in place of the word for them."""
    properties = pair.shared + pair.missing + pair.extra
    colour_words = (*COLOUR_WORDS, packed_colour(pair.reference.cloud.dtype))
    names = set()
    for item in [ignore] if isinstance(ignore, str) else ignore:
        for name in filter(None, (word.strip() for word in item.split(","))):
            if name not in (ORDER, METADATA, *colour_words, *properties):
                choices = ", ".join([COLOUR_WORDS[0], ORDER, METADATA, *properties])
                raise OptionError(f"`ignore` names {name!r}, which is none of {choices}")
            names.add(name)
    if not names.isdisjoint(colour_words):
        names.update(pair.reference.layout.colour, pair.decoded.layout.colour)
    return names


def _colour_quality(pair: Pair, changes: Changes, picture: Picture | None) -> Psnr | None:
    """None unless both clouds have points with a finite position and colour."""
    if pair.colour and pair.reference.count and pair.decoded.count:
        if changes.same_positions and set(pair.colour).isdisjoint(changes.names) and not picture:
            return PERFECT
        # If their rows do not pair duplicates up, their unchanged properties must.
        tagged = [] if changes.same_order else [name for name in pair.others if name not in changes.names]
        with cut_into_slabs(pair, tagged) as (old, new):
            if len(old) and len(new):
                scale = pair.survey.scale
                psnr = measure_psnr(old, new, scale, changes.same_order)
                if picture:
                    picture.draw(old, new, scale, psnr.y)
                return psnr
    if picture:
        raise InputError("`render` needs points with a finite position and colour in both clouds")
    return None


def _in_words(pair: Pair, changes: Changes, metadata: list[str], ignored: set[str]) -> list[str]:
    """Phrases that follow "the clouds differ in"."""

    def listed(label: str, names: list[str]) -> list[str]:
        heeded = [name for name in names if name not in ignored]
        return [f"{label} ({', '.join(heeded)})"] if heeded else []

    old_count, new_count = pair.reference.count, pair.decoded.count
    if old_count != new_count:
        phrases = [f"point count ({old_count:,} became {new_count:,})"]  # of which all else is a consequence
    else:
        phrases = listed("positions", [name for name in changes.names if name in pair.position])
        phrases += listed("colour", [name for name in changes.names if name in pair.colour])
        phrases += listed("values", [name for name in changes.names if name in pair.others])
        if not changes.same_order and ORDER not in ignored:
            phrases.append(ORDER)
    phrases += listed("missing properties", pair.missing)
    phrases += listed("extra properties", pair.extra)
    phrases += listed("types or names", pair.retyped)
    if METADATA not in ignored:
        phrases += listed(METADATA, metadata)
    return phrases
