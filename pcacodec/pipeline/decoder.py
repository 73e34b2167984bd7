"""Decoding a stream: choose the tiles, decode them, and put the points back in order if it was kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles, make_dtype
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.errors import InputError, OptionError
from pcacodec.geometry.grid import sort_keys
from pcacodec.pipeline.spool import Batch, Bin, Scratch, Spool, open_spool
from pcacodec.pipeline.tile_decoder import WRONG_REFERENCE, decode_tile
from pcacodec.pipeline.tiling import inside
from pcacodec.stream.container import StreamReader, Tile
from pcacodec.stream.header import Coding, Header, Runtime
from pcacodec.stream.wire import check
from pcacodec.system.workers import Progress, Workers

ROWS_PER_BIN = 2**20


class Selection(NamedTuple):
    """The part of a stream to decode."""

    box: Sequence[float] | None = None  # three lows and three highs in world units, both included
    level: int = 0

    @property
    def is_whole(self) -> bool:
        return self.box is None and not self.level


@contextmanager
def decode_stream(
    reader: StreamReader,
    selection: Selection,
    reference: ChunkedCloud | None,
    runtime: Runtime,
    workers: Workers,
    scratch: Scratch | None,
    progress: Progress,
) -> Iterator[ChunkedCloud]:
    """The cloud, whose tiles are decoded as its chunks are asked for."""
    header, coding = reader.header, reader.header.coding
    _check_request(coding, selection, reference)
    box = None if selection.box is None else _stored_box(header, selection.box)
    wanted = _wanted_tiles(header, box, selection.level)
    count = sum(header.tiles[index].points for index in wanted)
    runtime = runtime._replace(spare_thread=workers.has_spare_threads(len(wanted)))
    progress(0, count)
    with ExitStack() as cleanup:
        references: Sequence[Bin | None] = [None] * len(header.tiles)
        if reference is not None:
            references = _tile_reference(reference, header, cleanup.enter_context(open_spool(header.points, scratch)))
        tasks = (
            partial(_decode_part, tile, header.tiles[k].points, coding, runtime, references[k], box, selection.level)
            for k, tile in reader.tiles(set(wanted))
        )
        batches = _counted(workers.run(tasks), [header.tiles[index].points for index in wanted], progress)
        if coding.ordered:
            spool = cleanup.enter_context(open_spool(count, scratch and scratch._replace(shared=False)))
            batches = _in_order(batches, spool, header.points)
        chunks = (batch.points.view(coding.dtype) for batch in batches if len(batch.points))
        whole = selection.is_whole
        source = replace(header.source, count=header.points)
        yield ChunkedCloud(coding.dtype, count if whole else None, chunks, source, coding.ordered and whole)


def _check_request(coding: Coding, selection: Selection, reference: ChunkedCloud | None) -> None:
    if coding.attributes_only and reference is None:
        raise OptionError("this stream has no positions: name the cloud that has them with --geometry")
    if reference is not None and not coding.attributes_only:
        raise OptionError("this stream has its own positions: --geometry is for one made with --attributes-only")
    if selection.level not in range(MAX_DEPTH + 1):
        raise OptionError(f"--level must be from 0 to {MAX_DEPTH}")
    if selection.level and coding.roles.colour and coding.model != "multiscale":
        raise OptionError(f"--level needs a multiscale stream, and this one is {coding.model}")
    box = selection.box
    if box is not None and (len(box) != 6 or not all(box[k] <= box[3 + k] for k in range(3))):
        raise OptionError("--box must be X0 Y0 Z0 X1 Y1 Z1, with each low at or below its high")


def _stored_box(header: Header, box: Sequence[float]) -> np.ndarray:
    """The box in the units and types of the stored positions, so that a face that a point's digits name holds it."""
    scale, offset = header.source.scale_and_offset
    corners = np.sort((np.reshape(box, (2, 3)).astype(np.float64) - offset) / scale, axis=0)
    for k, dtype in enumerate(header.coding.types(header.coding.roles.position)):
        if dtype.kind == "f":
            corners[:, k] = corners[:, k].astype(dtype)
        elif header.source.format == "las":
            corners[:, k] += (-1e-4, 1e-4)
    return corners.ravel()


def _wanted_tiles(header: Header, box: np.ndarray | None, level: int) -> list[int]:
    """Points without a finite position are in no box and no cell."""
    plan = header.plan
    regions = range(plan.loose_region + (not level)) if box is None else plan.regions_in(box)
    return [index for index, tile in enumerate(header.tiles) if tile.region in regions]


def _tile_reference(reference: ChunkedCloud, header: Header, spool: Spool) -> list[Bin]:
    """The reference's positions, in the stream's types, divided as the encoder divided its own."""
    if reference.count != header.points:
        raise InputError(f"{WRONG_REFERENCE}: it has {reference.count} points, and the stream {header.points}")
    names = header.coding.roles.position
    dtype = make_dtype(list(zip(names, header.coding.types(names), strict=True)))
    given = list(find_roles(reference.dtype).position)
    header.plan.distribute((chunk[given].astype(dtype) for chunk in reference.chunks), spool)
    expected: Counter[int] = Counter()
    for region, points in header.tiles:
        expected[region] += points
    if expected != {region: len(points) for region, points in spool.bins.items()}:
        raise InputError(WRONG_REFERENCE)
    return list(spool.parts(header.tiles))


def _decode_part(
    tile: Tile, count: int, coding: Coding, runtime: Runtime, reference: Bin | None, box: np.ndarray | None, level: int
) -> Batch:
    batch = decode_tile(tile, count, coding, runtime, reference, level)
    if box is None:
        return batch
    return batch.take(np.flatnonzero(inside([batch.points[name] for name in coding.roles.position], box)))


def _counted(batches: Iterator[Batch], counts: list[int], progress: Progress) -> Iterator[Batch]:
    done, total = 0, sum(counts)
    for batch, count in zip(batches, counts, strict=True):
        done += count
        progress(done, total)
        yield batch


def _in_order(batches: Iterator[Batch], spool: Spool, count: int) -> Iterator[Batch]:
    """Deals the points into bins of consecutive rows, then sorts one bin at a time."""
    for batch in batches:
        assert batch.rows is not None
        check(((batch.rows >= 0) & (batch.rows < count)).all(), "a point's row is out of range")
        numbers, picks = sort_keys(batch.rows // ROWS_PER_BIN)
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        for start, some in zip(starts, np.split(picks, starts)[1:], strict=True):
            spool.add(int(numbers[start]), batch, some)
    for number in sorted(spool.bins):
        batch = spool.bins.pop(number).load()
        assert batch.rows is not None
        rows, picks = sort_keys(batch.rows)
        check(np.diff(rows).all(), "two points have the same row")
        yield Batch(np.take(batch.points, picks))
