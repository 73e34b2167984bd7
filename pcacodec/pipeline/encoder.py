"""Encoding a cloud: survey it, sort it into regions, code the tiles, write them out."""

import math
from collections.abc import Sequence
from functools import partial
from typing import BinaryIO

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.colour import load_model
from pcacodec.colour.multiscale import Lossless
from pcacodec.colour.scale import ColourScale
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.options import DEFAULT_RATE, Options
from pcacodec.pipeline.rounding import Rounding
from pcacodec.pipeline.spool import Scratch, Spool, open_spool
from pcacodec.pipeline.survey import survey
from pcacodec.pipeline.tile_encoder import NO_COLOUR, Colour, TileJob, encode_tile, encode_tile_colour
from pcacodec.pipeline.tiling import Plan, region_count, tile_limit
from pcacodec.stream.container import StreamWriter
from pcacodec.stream.header import NO_WEIGHTS, RATE_STEPS, Coding, Header, Runtime, TileEntry
from pcacodec.summary import Info, Summary
from pcacodec.system.workers import Progress, Workers

LAST_PASS = 5  # after a search for the rate, writing the tiles is the last fifth of the progress


def encode_stream(
    cloud: ChunkedCloud, file: BinaryIO, options: Options, workers: Workers, scratch: Scratch | None, progress: Progress
) -> Summary:
    """`cloud` has a count, and its chunks can be gone through twice."""
    count = cloud.count or 0
    progress(0, count)
    coding = choose_coding(cloud, options)
    seen = survey(cloud, _sample_size(count, options), position_ends=options.bits is not None)
    plain_voxels = not coding.roles.others and not (seen.positions % 1).any()
    regions = region_count(count, cloud.dtype.itemsize, plain_voxels, options)
    coding = coding if coding.lossless else coding._replace(scale=seen.scale)
    rounding = Rounding(cloud, options.precision, options.bits, seen.position_ends)
    plan = Plan.of(seen.positions, regions)
    with open_spool(count, scratch) as spool:
        plan.distribute(map(rounding.apply, cloud.chunks), spool, numbered=coding.ordered)
        entries = _list_tiles(spool, min(2 * math.ceil(count / regions), tile_limit(cloud.dtype.itemsize)))
        runtime = Runtime(options.weights, options.device, workers.has_spare_threads(len(entries)))
        jobs = [
            TileJob(points, entry.region == plan.loose_region, rounding.lattices, coding, runtime, options.verify)
            for entry, points in zip(entries, spool.parts(entries), strict=True)
        ]
        rate, colours, notes = _meet_target(jobs, coding, options, workers, progress)
        coding = coding._replace(rate=rate)
        plan = plan if plan.far_region in spool.bins else plan._replace(bounds=())
        writer = StreamWriter(file, Header(coding, seen.checksum, options.checksum, cloud.source, plan, entries))
        psnr = _write_tiles(writer, [job._replace(coding=coding) for job in jobs], colours, workers, progress)
    info = writer.info()
    return Summary(info, count, psnr, rounding.error, (*notes, *_advice(info, rounding)))


def choose_coding(cloud: ChunkedCloud, options: Options) -> Coding:
    """Loads the weights, so that missing ones are reported before any work is done."""
    model = "multiscale" if options.lossless else options.model
    geometry = NO_WEIGHTS if options.attributes_only else Occupancy(options.preset, options.weights).digest
    if not find_roles(cloud.dtype).colour:
        colour = NO_WEIGHTS
    elif options.lossless:
        colour = Lossless(options.weights).digest
    else:
        colour = load_model(model, options.preset, options.weights, device=options.device).digest
    switches = bool(cloud.ordered or options.keep_order), bool(options.attributes_only), bool(options.lossless)
    rate = round((options.rate or DEFAULT_RATE) * RATE_STEPS) / RATE_STEPS
    return Coding(cloud.dtype, *switches, model, options.preset, rate, geometry, colour, ColourScale())


def _sample_size(count: int, options: Options) -> int:
    """Enough points to place the cuts: some thousands for each tile."""
    return min(4096 * max(count // (options.tile_points or 2**19), 4), 2**21)


def _list_tiles(spool: Spool, limit: int) -> list[TileEntry]:
    """A region that cuts could not thin out, such as a heap of duplicates, becomes several tiles."""
    entries = []
    for region, points in sorted(spool.bins.items()):
        count, parts = len(points), math.ceil(len(points) / limit)
        entries += [TileEntry(region, count * (k + 1) // parts - count * k // parts) for k in range(parts)]
    return entries


def _meet_target(
    jobs: list[TileJob], coding: Coding, options: Options, workers: Workers, progress: Progress
) -> tuple[float, Sequence[Colour | None], list[str]]:
    """The rate for --psnr or --bpp, each tile's colour coded at it, and notes. Without a target, nothing is coded."""
    if not ((options.psnr or options.bpp) and jobs and coding.roles.colour):
        return coding.rate, [None] * len(jobs), []
    from pcacodec.pipeline.rate_search import Target, search, tries_for

    count, done = sum(len(job.points) for job in jobs), 0
    searched = count - count // LAST_PASS

    def attempt(rate: float) -> tuple[float, list[Colour]]:
        nonlocal done
        tasks = (partial(encode_tile_colour, job._replace(coding=coding._replace(rate=rate))) for job in jobs)
        colours = []
        for job, colour in zip(jobs, workers.run(tasks), strict=True):
            colours.append(colour)
            done += len(job.points)
            progress(min(done // (tries_for(count) + 1), searched), count)
        if options.psnr:
            return _psnr(jobs, colours), colours
        return math.log(8 * max(sum(colour.size for colour in colours), 1) / count), colours

    found, notes = search(
        Target.psnr(options.psnr) if options.psnr else Target.bpp(options.bpp or 0), attempt, tries_for(count)
    )
    return found.rate, found.result, notes


def _write_tiles(
    writer: StreamWriter, jobs: list[TileJob], colours: Sequence[Colour | None], workers: Workers, progress: Progress
) -> float | None:
    """Returns the Y-PSNR, if there is colour."""
    count, done, errors = writer.header.points, 0, []
    tasks = (partial(encode_tile, job, colour) for job, colour in zip(jobs, colours, strict=True))
    for job, (tile, colour) in zip(jobs, workers.run(tasks), strict=True):
        writer.add(tile)
        errors.append(colour._replace(coded=NO_COLOUR.coded))
        done += len(job.points)
        progress(count - (count - done) // (1 if colours[0] is None else LAST_PASS), count)
    return _psnr(jobs, errors) if jobs and writer.header.coding.roles.colour else None


def _psnr(jobs: list[TileJob], colours: list[Colour]) -> float:
    """As in an evaluation, points without a finite position do not count while there are others."""
    counted = [colour for job, colour in zip(jobs, colours, strict=True) if not job.loose] or colours
    error = sum(colour.squared_error for colour in counted) / (sum(colour.positions for colour in counted) or 1)
    return 10 * math.log10(255**2 / error) if error else math.inf


def _advice(info: Info, rounding: Rounding) -> list[str]:
    """Positions that cost under a byte a point are as good as voxels, with nothing to round away."""
    share = info.bytes.geometry / info.size
    if rounding.error is not None or share <= 0.5 or info.bytes.geometry <= info.points:
        return []
    return [f"exact positions take {share:.0%} of the stream: if you can spare digits, --precision rounds them"]
