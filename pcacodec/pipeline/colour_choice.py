"""The encoder's choice of how a cloud's colour is coded: as labels, or at a rate that may take a search."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pcacodec.options import Options
from pcacodec.pipeline.coders import for_labels
from pcacodec.pipeline.distortion import BothWays, luma_psnr
from pcacodec.pipeline.survey import Survey
from pcacodec.pipeline.tile_encoder import TileColour, TileJob, encode_tile_colour, holds_labels
from pcacodec.stream.header import Coding, ColourMethod
from pcacodec.system.workers import Progress, Workers

SEARCH_SHARE = 0.8  # of the progress, when a search for the rate comes before the tiles are written


class ColourChoice(NamedTuple):
    coding: Coding
    colours: Sequence[TileColour] = ()  # each tile's, if they were coded on the way to the choice
    notes: Sequence[str] = ()


def choose_colour(
    jobs: list[TileJob], coding: Coding, seen: Survey, options: Options, workers: Workers, progress: Progress
) -> ColourChoice:
    """Labels if the colours are such. Otherwise what the options ask for, which may take a search for the rate."""
    if not jobs or not coding.roles.colour:
        return ColourChoice(coding)
    count = sum(len(job.points) for job in jobs)
    searches = not options.visual and (options.psnr or options.bpp)  # a visual search moves the positions too
    bpp = options.bpp if searches else None
    if seen.few_colours and holds_labels(max(jobs, key=lambda job: (job.finite, len(job.points))), seen.scale):
        labels = for_labels(coding)
        if not bpp:
            return ColourChoice(labels)
        colours = list(workers.run(partial(encode_tile_colour, job._replace(coding=labels)) for job in jobs))
        if _bits_a_point(colours, count) <= bpp:
            return ColourChoice(labels, colours)
    if coding.colour_method == ColourMethod.LOSSY:
        coding = coding._replace(scale=seen.scale)
    return _search_rate(jobs, coding, options, workers, progress) if searches else ColourChoice(coding)


def _search_rate(
    jobs: list[TileJob], coding: Coding, options: Options, workers: Workers, progress: Progress
) -> ColourChoice:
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
            return tiles_psnr(jobs, [colour.errors for colour in colours]), colours
        return math.log(_bits_a_point(colours, count)), colours

    found, notes = search(Goal.psnr(options.psnr) if options.psnr else Goal.bpp(options.bpp or 0), attempt, tries)
    return ColourChoice(coding._replace(rate=found.rate), found.result, notes)


def _bits_a_point(colours: list[TileColour], count: int) -> float:
    return 8 * max(sum(colour.coded.size for colour in colours), 1) / count


def tiles_psnr(jobs: list[TileJob], errors: list[BothWays]) -> float:
    """As in an evaluation, points without a finite position do not count while there are others."""
    return luma_psnr([each for job, each in zip(jobs, errors, strict=True) if job.finite] or errors)
