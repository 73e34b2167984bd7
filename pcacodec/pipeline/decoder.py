"""Decoding a stream: choose the tiles, decode them, and put the points back in order if it was kept."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles, make_dtype
from pcacodec.colour import DEFAULT_MODEL, REGISTRY
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.errors import InputError, OptionError
from pcacodec.geometry.reference_mode import WRONG_REFERENCE
from pcacodec.pipeline.coders import Runtime, Tracks
from pcacodec.pipeline.ordering import restore_order
from pcacodec.pipeline.spool import Bin, Records, Scratch, Spool, open_spool
from pcacodec.pipeline.tile_decoder import decode_tile
from pcacodec.pipeline.tiling import distribute
from pcacodec.stream.container import Stream
from pcacodec.stream.header import Coding, ColourMethod, Header
from pcacodec.stream.regions import Box
from pcacodec.stream.tile import Tile
from pcacodec.system.memory import available_memory
from pcacodec.system.workers import Progress, Workers

ROW_BYTES = 8
POINTS_WORTH_A_THREAD = 50_000  # in restoring the order
LAS_BOX_SLACK = 1e-4  # of a step: undoing a scale leaves rounding errors, which must not move a face off its points


class Selection(NamedTuple):
    """The part of a stream to decode."""

    box: Sequence[float] | None = None  # three lows and three highs in world units, both included
    level: int = 0

    @property
    def is_whole(self) -> bool:
        return self.box is None and not self.level


@contextmanager
def decode_stream(
    reader: Stream,
    selection: Selection,
    reference: ChunkedCloud | None,
    runtime: Runtime,
    workers: Workers,
    scratch: Scratch | None,
    progress: Progress,
    max_memory: float | None = math.inf,
    tracks: Sequence[Tracks | None] = (),
) -> Iterator[ChunkedCloud]:
    """The cloud, whose tiles are decoded as its chunks are asked for.

    A caller that will hold all the chunks gives the `max_memory` that they may take, or None for all that is free.
    A frame of a sequence has `tracks` for each tile.
    """
    header, coding = reader.header, reader.header.coding
    _check_request(coding, selection, reference)
    box, wanted = _stored_box(header, selection), _wanted_tiles(header, selection)
    counts = [header.tiles[index].points for index in wanted]
    runtime = runtime._replace(spare_thread=workers.has_spare_threads(len(wanted)))
    most_points = _points_that_fit(header, max_memory)
    if selection.is_whole:
        _require_room(header.points, most_points)
    progress(0, sum(counts))
    with ExitStack() as cleanup:
        references: Sequence[Bin | None] = [None] * len(header.tiles)
        if reference is not None:
            references = _tile_reference(reference, header, cleanup.enter_context(open_spool(header.points, scratch)))
        runtimes = [runtime._replace(tracks=each) for each in tracks] or [runtime] * len(header.tiles)
        tasks = (
            partial(
                _decode_part, tile, header.tiles[k].points, coding, runtimes[k], references[k], box, selection.level
            )
            for k, tile in reader.tiles(set(wanted))
        )
        batches = _with_progress(workers.run(tasks), counts, most_points, progress)
        if header.keeps_order:
            spool = cleanup.enter_context(open_spool(sum(counts), scratch and scratch._replace(shared=False)))
            spare_thread = workers.has_spare_threads(1) and sum(counts) > POINTS_WORTH_A_THREAD
            pieces = restore_order(batches, header, spool, spare_thread)
        else:
            pieces = (batch.points for batch in batches)
        yield ChunkedCloud(
            coding.dtype,
            count=header.points if selection.is_whole else None,
            chunks=(points.view(coding.dtype) for points in pieces if len(points)),
            source=replace(header.source, count=header.points),
            ordered=header.ordered and selection.is_whole,
        )


def _wanted_tiles(header: Header, selection: Selection) -> list[int]:
    """The indices of the tiles to decode. Points without a finite position are in no box and no preview."""
    if selection.is_whole:
        return list(range(len(header.tiles)))
    regions = header.regions.meeting(_stored_box(header, selection) or Box())
    return [index for index, tile in enumerate(header.tiles) if tile.region in regions]


def _check_request(coding: Coding, selection: Selection, reference: ChunkedCloud | None) -> None:
    if coding.attributes_only and reference is None:
        raise OptionError("this stream has no positions: name the cloud that has them with `geometry`")
    if reference is not None and not coding.attributes_only:
        raise OptionError("this stream has its own positions: `geometry` is for one that holds attributes only")
    if selection.level not in range(MAX_DEPTH + 1):
        raise OptionError(f"`level` must be from 0 to {MAX_DEPTH}")
    uses_model = coding.roles.colour and coding.colour_method == ColourMethod.LOSSY
    if selection.level and uses_model and not REGISTRY[coding.model].previews:
        raise OptionError(f"`level` needs a {DEFAULT_MODEL} stream, and this one is {coding.model}")
    box = selection.box
    if box is not None and (len(box) != 6 or not np.less_equal(box[:3], box[3:]).all()):
        raise OptionError("`box` must be X0 Y0 Z0 X1 Y1 Z1, with each low at or below its high")


def _stored_box(header: Header, selection: Selection) -> Box | None:
    """The box in the units and types of the stored positions, so that a face that a point's digits name holds it."""
    if selection.box is None:
        return None
    scale, offset = header.source.scale_and_offset
    corners = np.sort((np.reshape(selection.box, (2, 3)).astype(np.float64) - offset) / scale, axis=0)
    for ends, dtype in zip(corners.T, header.coding.types(header.coding.roles.position), strict=True):
        if dtype.kind == "f":
            ends[:] = ends.astype(dtype)
        elif header.source.format == "las":
            ends += (-LAS_BOX_SLACK, LAS_BOX_SLACK)
    return Box(*corners.tolist())


def _tile_reference(reference: ChunkedCloud, header: Header, spool: Spool) -> list[Bin]:
    """The reference's positions, in the stream's types, divided as the encoder divided its own."""
    if reference.count != header.points:
        raise InputError(f"{WRONG_REFERENCE}: it has {reference.count} points, and the stream {header.points}")
    roles, given = header.coding.roles, list(find_roles(reference.dtype).position)
    dtype = make_dtype(list(zip(roles.position, header.coding.types(roles.position), strict=True)))
    positions = (chunk[given].astype(dtype) for chunk in reference.chunks)
    distribute(positions, roles._replace(dtype=dtype), header.regions, spool, numbered=False)
    expected: Counter[int] = Counter()
    for region, points in header.tiles:
        expected[region] += points
    if expected != {region: len(points) for region, points in spool.bins.items()}:
        raise InputError(WRONG_REFERENCE)
    return list(spool.parts(header.tiles))


def _decode_part(
    tile: Tile, count: int, coding: Coding, runtime: Runtime, reference: Bin | None, box: Box | None, level: int
) -> Records:
    records = decode_tile(tile, count, coding, runtime, reference, level)
    if box is None:
        return records
    return records.take(np.flatnonzero(box.holds([records.points[name] for name in coding.roles.position])))


def _with_progress(
    batches: Iterator[Records], counts: list[int], most_points: float, progress: Progress
) -> Iterator[Records]:
    """How many points a box or a preview has shows only as they come."""
    done, kept, total = 0, 0, sum(counts)
    for batch, count in zip(batches, counts, strict=True):
        done, kept = done + count, kept + len(batch.points)
        _require_room(kept, most_points)
        progress(done, total)
        yield batch


def _points_that_fit(header: Header, max_memory: float | None) -> float:
    """Each point is held twice while the chunks are joined, and with its row while it waits for its place."""
    if max_memory is not None and not max_memory > 0:
        raise OptionError("`max_memory` must be a number above 0")
    point_bytes = 2 * header.coding.dtype.itemsize + (2 * ROW_BYTES if header.keeps_order else 0)
    return (available_memory() if max_memory is None else max_memory) / point_bytes


def _require_room(points: int, most_points: float) -> None:
    if points > most_points:
        raise OptionError(
            f"the stream has {points:,} points or more, and there is memory for {int(most_points):,}: decode a `box`, "
            "decode to a file with decode_file, or set `max_memory`"
        )
