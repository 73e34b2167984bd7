"""Encoding a cloud: survey it, sort it into regions, settle how its colour is coded, and write the tiles."""

import math
from collections.abc import Sequence
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud
from pcacodec.core.weights import digests_in
from pcacodec.options import Options
from pcacodec.pipeline import tiling
from pcacodec.pipeline.coders import Runtime, choose_coding, for_labels, weights_of
from pcacodec.pipeline.describe import describe
from pcacodec.pipeline.rounding import Rounding
from pcacodec.pipeline.sort_finder import SortFinder
from pcacodec.pipeline.spool import Scratch, open_spool
from pcacodec.pipeline.survey import Survey, survey
from pcacodec.pipeline.tile_encoder import LumaError, TileColour, TileJob, encode_tile, encode_tile_colour, holds_labels
from pcacodec.stream.colour_scale import WHITE
from pcacodec.stream.container import StreamWriter
from pcacodec.stream.header import Coding, ColourMethod, Header
from pcacodec.stream.limits import tile_limit
from pcacodec.summary import Info, Summary
from pcacodec.system.workers import Progress, Workers

SEARCH_SHARE = 0.8  # of the progress, when a search for the rate comes before the tiles are written


class _ColourChoice(NamedTuple):
    coding: Coding
    colours: Sequence[TileColour] = ()  # each tile's, if they were coded on the way to the choice
    notes: Sequence[str] = ()


def encode_stream(
    cloud: ChunkedCloud, file: BinaryIO, options: Options, workers: Workers, scratch: Scratch | None, progress: Progress
) -> Summary:
    """`cloud` has a count, and its chunks can be gone through twice."""
    count, record_size = cloud.count or 0, cloud.dtype.itemsize
    progress(0, count)
    coding = choose_coding(cloud, options)
    roles = coding.roles

    # The first pass.
    seen = survey(cloud, tiling.region_count(count, record_size, False, options), options.bits is not None)
    sample = np.array([seen.sample[name] for name in roles.position], np.float64)
    units = np.abs(cloud.source.scale_and_offset[0]) * seen.aspect
    units /= units.min()
    region_count = tiling.region_count(count, record_size, not (roles.others or (sample % 1).any()), options)
    regions = tiling.plan_regions(sample, units, region_count)
    rounding = Rounding(cloud, options, seen)
    if any(rounding.lattices):
        rounding.refuse_to_flatten(tiling.main_group(regions, sample))
    ordered, sort_finder = _must_keep_order(cloud, options), SortFinder(roles)

    with open_spool(count, scratch) as spool:
        # The second pass.
        chunks = map(rounding.apply, cloud.chunks)
        wants_sort = ordered or not options.any_order
        tiling.distribute(sort_finder.watch(chunks) if wants_sort else chunks, roles, regions, spool, ordered)
        sort = sort_finder.found()
        tiles = tiling.list_tiles(spool, min(2 * math.ceil(count / region_count), tile_limit(record_size)))

        coding = coding._replace(numbered=ordered and sort is None)
        runtime = Runtime(options.weights, options.device, workers.has_spare_threads(len(tiles)))
        jobs = [
            TileJob(points, tile.region != regions.loose, rounding.lattices, units, coding, runtime, options.verify)
            for tile, points in zip(tiles, spool.parts(tiles), strict=True)
        ]
        choice = _choose_colour(jobs, coding, seen, options, workers, progress)
        header = Header(
            coding=choice.coding,
            ordered=ordered,
            sort=sort,
            position_step=rounding.step,
            input_checksum=seen.checksum,
            options_checksum=options.checksum,
            source=cloud.source,
            regions=tiling.without_needless_box(regions, set(spool.bins)),
            tiles=tiles,
        )
        writer = StreamWriter(file, header)
        errors = _write_tiles(writer, jobs, choice.colours, workers, progress)

    info = describe(writer)
    return Summary(
        info,
        count,
        psnr_y=_psnr(jobs, errors) if jobs and roles.colour else None,
        position_error=rounding.error,
        notes=(*choice.notes, *_weights_notes(choice.coding, options), *_rounding_advice(info, rounding)),
        verified=bool(options.verify),
    )


def _must_keep_order(cloud: ChunkedCloud, options: Options) -> bool:
    if options.any_order:
        # A PCD's grid and a PLY's edges refer to points by their rows, so they would be false in another order.
        return cloud.ordered and cloud.source.format != "las" and bool(cloud.source.metadata)
    return bool(cloud.ordered or options.keep_order or options.lossless)


def _choose_colour(
    jobs: list[TileJob], coding: Coding, seen: Survey, options: Options, workers: Workers, progress: Progress
) -> _ColourChoice:
    """Labels if the colours are such. Otherwise what the options ask for, which may take a search for the rate."""
    if not jobs or not coding.roles.colour:
        return _ColourChoice(coding)
    count = sum(len(job.points) for job in jobs)
    if seen.few_colours and holds_labels(max(jobs, key=lambda job: (job.finite, len(job.points))), seen.scale):
        labels = for_labels(coding)
        if not options.bpp:
            return _ColourChoice(labels)
        colours = list(workers.run(partial(encode_tile_colour, job._replace(coding=labels)) for job in jobs))
        if _bits_a_point(colours, count) <= options.bpp:
            return _ColourChoice(labels, colours)
    if coding.colour_method == ColourMethod.LOSSY:
        coding = coding._replace(scale=seen.scale)
    return (
        _search_rate(jobs, coding, options, workers, progress) if options.psnr or options.bpp else _ColourChoice(coding)
    )


def _search_rate(
    jobs: list[TileJob], coding: Coding, options: Options, workers: Workers, progress: Progress
) -> _ColourChoice:
    from pcacodec.pipeline.rate_search import Goal, search, tries_for

    count, done = sum(len(job.points) for job in jobs), 0
    tries = tries_for(count)

    def attempt(rate: float) -> tuple[float, list[TileColour]]:
        nonlocal done
        tasks = (partial(encode_tile_colour, job._replace(coding=coding._replace(rate=rate))) for job in jobs)
        colours = []
        for job, colour in zip(jobs, workers.run(tasks), strict=True):
            colours.append(colour)
            done += len(job.points)
            progress(int(SEARCH_SHARE * min(done / tries, count)), count)
        if options.psnr:
            return _psnr(jobs, [colour.error for colour in colours]), colours
        return math.log(_bits_a_point(colours, count)), colours

    found, notes = search(Goal.psnr(options.psnr) if options.psnr else Goal.bpp(options.bpp or 0), attempt, tries)
    return _ColourChoice(coding._replace(rate=found.rate), found.result, notes)


def _write_tiles(
    writer: StreamWriter, jobs: list[TileJob], colours: Sequence[TileColour], workers: Workers, progress: Progress
) -> list[LumaError]:
    coding, count = writer.header.coding, writer.header.points
    share_left, points_left, errors = 1 - SEARCH_SHARE if colours else 1, count, []
    tasks = (
        partial(encode_tile, job._replace(coding=coding), colours[index] if colours else None)
        for index, job in enumerate(jobs)
    )
    for job, (tile, error) in zip(jobs, workers.run(tasks), strict=True):
        writer.add(tile)
        errors.append(error)
        points_left -= len(job.points)
        progress(count - int(share_left * points_left), count)
    return errors


def _bits_a_point(colours: list[TileColour], count: int) -> float:
    return 8 * max(sum(colour.coded.size for colour in colours), 1) / count


def _psnr(jobs: list[TileJob], errors: list[LumaError]) -> float:
    """As in an evaluation, points without a finite position do not count while there are others."""
    counted = [error for job, error in zip(jobs, errors, strict=True) if job.finite] or errors
    squared, points = sum(error.squared for error in counted), sum(error.points for error in counted)
    return 10 * math.log10(WHITE**2 * points / squared) if squared else math.inf


def _weights_notes(coding: Coding, options: Options) -> list[str]:
    if options.weights is None:
        return []
    own = digests_in(options.weights)
    origins = [
        f"{use} {digest.hex()} ({options.weights if digest in own else 'shipped'})"
        for use, digest in weights_of(coding).items()
    ]
    return [f"weights: {', '.join(origins) or 'none'}"]


def _rounding_advice(info: Info, rounding: Rounding) -> list[str]:
    """Positions that cost under a byte a point are as good as voxels, with nothing to round away."""
    share = info.bytes.geometry / info.size
    if rounding.error is not None or share <= 0.5 or info.bytes.geometry <= info.points:
        return []
    return [f"exact positions take {share:.0%} of the stream: if you can spare digits, `precision` rounds them"]
