"""Encoding a cloud: survey it, sort it into regions, settle how its colour is coded, and write the tiles."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from pcacodec import formats
from pcacodec.cloud import ChunkedCloud
from pcacodec.core.weights import digests_in
from pcacodec.options import DEFAULT_RATE, Options
from pcacodec.pipeline import tiling
from pcacodec.pipeline.coders import Runtime, Tracks, choose_coding, inter_weights_in, weights_of, with_rate
from pcacodec.pipeline.colour_choice import SEARCH_SHARE, choose_colour, tiles_psnr
from pcacodec.pipeline.describe import describe
from pcacodec.pipeline.distortion import BothWays, greatest_error, mean_squared
from pcacodec.pipeline.editing import edit
from pcacodec.pipeline.prediction import Continuity, Plan
from pcacodec.pipeline.rounding import Rounding, asked_lattices, refuse_to_flatten
from pcacodec.pipeline.sort_finder import SortFinder
from pcacodec.pipeline.spool import Scratch, Spool, open_spool
from pcacodec.pipeline.survey import survey
from pcacodec.pipeline.tile_encoder import CodedTile, TileColour, TileJob, encode_tile
from pcacodec.stream.container import StreamWriter
from pcacodec.stream.header import Coding, Header, Moves, Sort, TileEntry
from pcacodec.stream.limits import tile_limit
from pcacodec.summary import Info, Summary
from pcacodec.system.workers import Progress, Workers

if TYPE_CHECKING:
    from pcacodec.pipeline.visual.resolution import Resolution


class Quality(NamedTuple):
    """What one pass over the cloud aims at."""

    rate: float  # of a visual stream's positions and normals
    colour_rate: float
    fidelity: float = 1  # of filled cells to the surface, against their bits


def encode_stream(
    cloud: ChunkedCloud, file: BinaryIO, options: Options, workers: Workers, scratch: Scratch | None, progress: Progress
) -> Summary:
    """`cloud` has a count, and its chunks can be gone through again and again."""
    progress(0, cloud.count or 0)
    encoder = Encoder(cloud, options, workers, scratch)
    return encoder.write_as_asked(file, encoder.quality_at(options.rate or DEFAULT_RATE), progress)


class Encoder:
    """What the first pass over a cloud settles. From there the cloud can be written at any quality."""

    def __init__(
        self,
        cloud: ChunkedCloud,
        options: Options,
        workers: Workers,
        scratch: Scratch | None,
        before: Continuity | None = None,
    ) -> None:
        """A frame of a sequence is given what the one `before` it left."""
        self._before, self._afters = before, dict[Coding, Continuity]()
        cloud, self._notes, rounded = edit(cloud, options)
        self.cloud, self.options, self._workers, self._scratch = cloud, options, workers, scratch
        self.count, record_size = cloud.count or 0, cloud.dtype.itemsize
        self.coding = choose_coding(cloud, options, rounded, in_sequence=before is not None)
        roles = self.coding.roles

        self._seen = survey(cloud, tiling.region_count(self.count, record_size, False, options), bool(options.bits))
        sample = np.array([self._seen.sample[name] for name in roles.position], np.float64)
        self._units = np.abs(cloud.source.scale_and_offset[0]) * self._seen.aspect
        region_count = tiling.region_count(self.count, record_size, not (roles.others or (sample % 1).any()), options)
        self._regions = tiling.plan_regions(sample, self._units / self._units.min(), region_count)
        self._most_tile_points = min(2 * math.ceil(self.count / region_count), tile_limit(record_size))
        self._lattices = asked_lattices(cloud, options, self._seen)
        if any(self._lattices):
            refuse_to_flatten(cloud, options, self._seen, self._lattices, tiling.main_group(self._regions, sample))
        self._ordered, self._curve = _must_keep_order(cloud, options), None
        if options.visual:
            from pcacodec.pipeline.visual.resolution import Curve

            self._curve = Curve(cloud, self._seen, self._units, not self._ordered, in_sequence=before is not None)
        if before:
            self._regions, self._curve, _ = before.plan_for(self._plan, sample)

    @property
    def _plan(self) -> Plan:
        return Plan(self._regions, self._curve, self.coding.types(self.coding.roles.position))

    def quality_at(self, rate: float) -> Quality:
        return Quality(rate, self._curve.colour_rate(rate) if self._curve else rate)

    def write_as_asked(self, file: BinaryIO, quality: Quality, progress: Progress) -> Summary:
        """At this quality, unless the options have a target that takes a search over whole streams."""
        options = self.options
        if options.size or (options.visual and (options.psnr or options.bpp)):
            from pcacodec.pipeline.targets import write_on_target

            return write_on_target(self, file, progress)
        return self.write(file, quality, progress)

    def continuity(self, kept: Header) -> Continuity:
        """For the next frame of a sequence, given which of the streams that were written is kept."""
        return self._afters[kept.coding]

    def write(self, file: BinaryIO, quality: Quality, progress: Progress) -> Summary:
        """The second pass."""
        cloud, options, workers = self.cloud, self.options, self._workers
        resolution = self._curve.resolution(quality.rate, options.cell, quality.fidelity) if self._curve else None
        coding = with_rate(self.coding, quality.rate, quality.colour_rate, resolution.cell_width if resolution else 0)
        units = self._units if resolution else np.abs(cloud.source.scale_and_offset[0])
        rounding = Rounding(
            coding.roles.position, resolution.lattices if resolution else self._lattices, units.tolist()
        )
        with open_spool(self.count, self._scratch) as spool:
            sort, tiles, jobs = self._distribute(spool, coding, rounding, None if self._ordered else resolution)
            regions = tiling.without_needless_box(self._regions, set(spool.bins))
            if self._before:
                pasts = zip(jobs, self._before.past.tracks_for(regions, tiles, self.count), strict=True)
                jobs = [job._replace(runtime=job.runtime._replace(tracks=tracks)) for job, tracks in pasts]
            choice = choose_colour(
                jobs, coding._replace(numbered=self._ordered and not sort), self._seen, options, workers, progress
            )
            header = Header(
                coding=choice.coding,
                ordered=self._ordered,
                sort=sort,
                position_step=rounding.step if rounding.error else 0.0,
                input_checksum=self._seen.checksum,
                options_checksum=options.checksum,
                source=cloud.source,
                regions=regions,
                tiles=tiles,
                edits=(*((name, 0.0) for name in options.drop), *options.round.items()),
            )
            coded: Iterable[CodedTile] = _encode_tiles(header, jobs, choice.colours, workers, progress)
            if resolution:  # the header must wait for the tiles, which say how many points there are now
                coded = list(coded)
                header = self._with_new_points(header, coded, rounding, resolution)
            writer, errors, tracks = StreamWriter(file, header), list[BothWays](), list[Tracks | None]()
            for each in coded:
                writer.add(each.tile)
                errors.append(each.luma_errors)
                tracks.append(each.tracks)

        if self._before:
            self._afters[header.coding] = self._before.after(header, tracks, self._plan)
        info, moved = describe(writer), header.moves.farthest if header.moves else rounding.error
        is_rounded = options.visual or options.precision or options.bits
        advice = [] if is_rounded else _rounding_advice(info)
        return Summary(
            info,
            self.count,
            psnr_y=tiles_psnr(jobs, errors) if jobs and coding.roles.colour else None,
            position_error=moved if is_rounded else None,
            notes=(
                *self._notes,
                *choice.notes,
                *_weights_notes(choice.coding, options, self._before is not None),
                *advice,
            ),
            verified=bool(options.verify),
        )

    def _distribute(
        self, spool: Spool, coding: Coding, rounding: Rounding, resolution: "Resolution | None"
    ) -> tuple[Sort | None, list[TileEntry], list[TileJob]]:
        """Deals the points into tiles. With a resolution they are to be resampled, and otherwise rounded now."""
        options, roles, regions, sort_finder = self.options, coding.roles, self._regions, SortFinder(coding.roles)
        if resolution:
            beyond = tiling.distribute_to_resample(
                self.cloud.chunks, roles, regions, spool, rounding, resolution.margins
            )
        else:
            chunks = map(rounding.apply, self.cloud.chunks)
            wants_sort = self._ordered or not options.any_order
            tiling.distribute(sort_finder.watch(chunks) if wants_sort else chunks, roles, regions, spool, self._ordered)
        sort, tiles = sort_finder.found(), tiling.list_tiles(spool, self._most_tile_points)
        coding = coding._replace(numbered=self._ordered and sort is None)
        runtime = Runtime(options.weights, options.device, self._workers.has_spare_threads(len(tiles)))
        units = self._units / self._units.min()
        jobs = [
            TileJob(points, tile.region != regions.loose, rounding.lattices, units, coding, runtime, options.verify)
            for tile, points in zip(tiles, spool.parts(tiles), strict=True)
        ]
        if resolution:
            from pcacodec.pipeline.visual.resampling import Resampling

            resamplings = (Resampling(resolution, self._units.tolist(), beyond[tile.region]) for tile in tiles)
            jobs = [job._replace(resampling=each) for job, each in zip(jobs, resamplings, strict=True)]
        return sort, tiles, jobs

    def _with_new_points(
        self, header: Header, coded: list[CodedTile], rounding: Rounding, resolution: "Resolution"
    ) -> Header:
        moves = [rounding.moves, *(each.moves for each in coded)]
        farthest = greatest_error(moves)
        header = header._replace(
            tiles=[tile._replace(points=each.points) for tile, each in zip(header.tiles, coded, strict=True)],
            moves=Moves(self.count, math.sqrt(mean_squared(moves)), farthest),
            position_step=rounding.step if farthest and not resolution.cell_width else 0.0,
        )
        return header._replace(source=formats.for_new_points(self.cloud, header.points))


def _must_keep_order(cloud: ChunkedCloud, options: Options) -> bool:
    if options.visual:  # a survey's order means nothing once its points are others, but the order of a caller's own may
        is_asked = options.keep_order or (cloud.ordered and not cloud.source.metadata and not options.any_order)
        return is_asked or formats.depends_on_rows(cloud)
    if options.any_order:
        # A PCD's grid and a PLY's edges refer to points by their rows, so they would be false in another order.
        return cloud.ordered and cloud.source.format != "las" and bool(cloud.source.metadata)
    return bool(cloud.ordered or options.keep_order or options.lossless)


def _encode_tiles(
    header: Header, jobs: list[TileJob], colours: Sequence[TileColour], workers: Workers, progress: Progress
) -> Iterator[CodedTile]:
    share_left, points_left = 1 - SEARCH_SHARE if colours else 1, header.points
    tasks = (
        partial(encode_tile, job._replace(coding=header.coding), colours[index] if colours else None)
        for index, job in enumerate(jobs)
    )
    for job, coded in zip(jobs, workers.run(tasks), strict=True):
        yield coded
        points_left -= len(job.points)
        progress(header.points - int(share_left * points_left), header.points)


def _weights_notes(coding: Coding, options: Options, in_sequence: bool) -> list[str]:
    if options.weights is None:
        return []
    own = digests_in(options.weights)
    origins = [
        f"{use} {digest.hex()} ({options.weights if digest in own else 'shipped'})"
        for use, digest in weights_of(coding).items()
    ]
    if in_sequence:
        origins += [f"{name} ({options.weights})" for name in inter_weights_in(options.weights, coding)]
    return [f"weights: {', '.join(origins) or 'none'}"]


def _rounding_advice(info: Info) -> list[str]:
    """Positions that cost under a byte a point are as good as voxels, with nothing to round away."""
    share = info.bytes.geometry / info.size
    if share <= 0.5 or info.bytes.geometry <= info.points:
        return []
    return [f"exact positions take {share:.0%} of the stream: if you can spare digits, `precision` rounds them"]
