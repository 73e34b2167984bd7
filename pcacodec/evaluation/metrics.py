"""`evaluate`: all that a decoded cloud lost of its reference."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from pcacodec.api import Cloud
from pcacodec.cloud import ChunkedCloud, packed_colour
from pcacodec.errors import InputError, OptionError
from pcacodec.evaluation.changes import Changes, find_changes
from pcacodec.evaluation.inputs import Decoding, open_cloud, open_decoded
from pcacodec.evaluation.measures import Request, measure
from pcacodec.evaluation.metadata import metadata_changes
from pcacodec.evaluation.pair import Pair
from pcacodec.evaluation.psnr import combined_psnr
from pcacodec.evaluation.render import Picture

ORDER, METADATA, COLOUR_WORDS = "order", "metadata", ("colour", "color")


@dataclass(frozen=True)
class Errors:
    """PSNR is in dB, and infinite where there is no error. Lengths are in the cloud's unit, and angles in degrees.

    A figure is None unless both clouds have what it measures: points, colours or normals.
    """

    psnr_y: float | None
    psnr_u: float | None
    psnr_v: float | None
    psnr_yuv: float | None  # (6 Y + U + V) / 8
    psnr_y_per_point: float | None  # with duplicates not averaged; None if the positions differ
    psnr_d1: float | None  # point to point
    psnr_d2: float | None  # point to plane
    hausdorff: float | None  # the furthest that a point of either cloud lies from the other cloud
    rms_distance: float | None  # the error behind D1
    peak: float | None  # the signal behind D1 and D2; None if the positions are the same
    normal_error_mean: float | None
    normal_error_rms: float | None


@dataclass(frozen=True)
class Quality(Errors):
    """How a decoded cloud compares with its reference."""

    same_positions: bool  # if not, each point is compared with its nearest neighbour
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
    peak: float | None = None,
    render: Path | str | None = None,
    view: str | None = None,
    weights: Path | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Quality:
    """Compares the positions, every property, the order and the metadata, and measures the errors.

    Each cloud is anything that `encode` takes. `decoded` may also be a stream, to which `weights`, `device` and
    `threads` apply. With `exact`, any difference that is not named in `ignore` raises `InputError`. `peak` is that
    of D1 and D2. `render` is a picture to draw of both clouds, from the side that `view` names.
    """
    request = Request(peak, Picture(Path(render), view) if render else None)
    with (
        open_cloud(reference) as old,
        open_decoded(decoded, old, Decoding(weights, device, threads)) as (new, digests),
    ):
        quality = replace(compare(old, new, request, ignore), weights=digests)
    if exact and quality.differences:
        raise InputError(quality.verdict)
    return quality


@np.errstate(all="ignore")
def compare(
    reference: ChunkedCloud, decoded: ChunkedCloud, request: Request, ignore: str | Iterable[str] = ()
) -> Quality:
    """As `evaluate`, for clouds that are open already."""
    pair = Pair(reference, decoded)
    ignored = _ignored_names(ignore, pair)
    changes = find_changes(pair, ignored)
    psnr, distances, normals = measure(pair, changes, request)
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
        psnr_d1=distances.psnr_d1 if distances else None,
        psnr_d2=distances.psnr_d2 if distances else None,
        hausdorff=distances.hausdorff if distances else None,
        rms_distance=distances.rms_distance if distances else None,
        peak=distances.peak if distances else None,
        normal_error_mean=normals.mean if normals else None,
        normal_error_rms=normals.rms if normals else None,
        changed=[name for name in pair.shared if name in changes.names + pair.retyped] + pair.missing + pair.extra,
        same_order=changes.same_order,
        same_metadata=not metadata,
        differences=_in_words(pair, changes, metadata, ignored),
    )


def errors_between(reference: Cloud, decoded: Cloud, request: Request) -> Errors:
    with open_cloud(reference) as old, open_cloud(decoded) as new:
        quality = compare(old, new, request)
    return Errors(**{each.name: getattr(quality, each.name) for each in fields(Errors)})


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
