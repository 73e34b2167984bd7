"""Latents <-> the hyperprior stream and the latent stream. This runs on the CPU in exact arithmetic on any device."""

from collections.abc import Callable

import constriction
import numpy as np
import torch
from torch import Tensor

from pcacodec.colour.sparsepcac.blocks import CHANNELS, Blocks
from pcacodec.colour.sparsepcac.prior import HYPER_LIMIT, TAP_CHANNELS, Prior, describe
from pcacodec.colour.sparsepcac.tables import REACH, Tables
from pcacodec.errors import StreamError

LATENT_LIMIT = 511  # at rate 7 a full block of black and white reaches 310
BLOCKS_AT_ONCE = 512
ERROR_EMPHASIS = 4  # in rounding: the encoder network has already given up some error for bits
TABLE = constriction.stream.model.Categorical(perfect=False)
ANY_LATENT = constriction.stream.model.Uniform(2 * LATENT_LIMIT + 1)

# Given some blocks, and a centre and a row of probabilities for each of their latents, codes and returns the latents.
Code = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Writer:
    def __init__(self, prior: Prior, tables: Tables, rate: int) -> None:
        self.prior, self.tables, self.rate = prior, tables, rate
        self.hyper, self.main = constriction.stream.queue.RangeEncoder(), constriction.stream.queue.RangeEncoder()

    def write(self, blocks: Blocks, latents: np.ndarray, error_costs: np.ndarray) -> Tensor:
        """Codes unrounded latents, whose squared errors cost so many bits, and returns what the decoder will get."""
        latents = latents.clip(-LATENT_LIMIT, LATENT_LIMIT)

        def code(rows: np.ndarray, centres: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
            used = blocks.used[rows]
            values = _round(latents[rows][used], error_costs[rows][used], centres, probabilities)
            offsets = (values - centres).clip(-REACH, REACH)
            self.main.encode((offsets + REACH).astype(np.int32), TABLE, probabilities)
            self.main.encode((values[abs(offsets) == REACH] + LATENT_LIMIT).astype(np.int32), ANY_LATENT)
            return values

        return _code_in_wavefronts(self.prior, self.tables, blocks, self.rate, self._write_hyper(blocks, latents), code)

    def _write_hyper(self, blocks: Blocks, latents: np.ndarray) -> Tensor | None:
        if self.prior.hyperprior is None:
            return None
        described = describe(torch.from_numpy(latents).double().round(), torch.from_numpy(blocks.mean_gains))
        values = self.prior.hyperprior.encode(described, blocks.sites, torch.tensor([self.rate])).round()
        for channel, probabilities in zip(values.T.int().numpy(), self.tables.factorized[self.rate], strict=True):
            self.hyper.encode(np.ascontiguousarray(channel) + HYPER_LIMIT, _fixed_table(probabilities))
        return values

    def streams(self) -> list[bytes]:
        return [coder.get_compressed().astype("<u4").tobytes() for coder in (self.hyper, self.main)]


class Reader:
    def __init__(self, prior: Prior, tables: Tables, rate: int, streams: list[bytes]) -> None:
        self.prior, self.tables, self.rate = prior, tables, rate
        if any(len(stream) % 4 for stream in streams):
            raise StreamError("the colour stream is damaged: it ends inside a word")
        words = (np.frombuffer(stream, "<u4").astype(np.uint32) for stream in streams)
        self.hyper, self.main = map(constriction.stream.queue.RangeDecoder, words)

    def read(self, blocks: Blocks) -> Tensor:
        try:
            hyper_latents = self._read_hyper(blocks)
            return _code_in_wavefronts(self.prior, self.tables, blocks, self.rate, hyper_latents, self._code)
        except AssertionError as error:  # how constriction reports words that no encoder writes
            raise StreamError("the colour stream is damaged: it is not a valid range code") from error

    def _read_hyper(self, blocks: Blocks) -> Tensor | None:
        if self.prior.hyperprior is None:
            return None
        count = len(blocks.sites.coarser.coarser)
        channels = [self.hyper.decode(_fixed_table(row), count) for row in self.tables.factorized[self.rate]]
        return torch.from_numpy(np.stack(channels, 1) - HYPER_LIMIT).double()

    def _code(self, _rows: np.ndarray, centres: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        offsets = self.main.decode(TABLE, probabilities) - REACH
        values, escaped = centres + offsets, abs(offsets) == REACH
        values[escaped] = self.main.decode(ANY_LATENT, int(escaped.sum())) - LATENT_LIMIT
        return values


def _code_in_wavefronts(
    prior: Prior, tables: Tables, blocks: Blocks, rate: int, hyper_latents: Tensor | None, code: Code
) -> Tensor:
    """The one loop that both encodes and decodes, so that the two see the same probabilities."""
    side = prior.side_features(blocks, torch.tensor([rate]), hyper_latents)
    mean_gains = torch.from_numpy(blocks.mean_gains)
    latents = np.zeros((len(blocks), CHANNELS))
    described, summaries = side.new_zeros(len(blocks), CHANNELS), side.new_zeros(len(blocks), TAP_CHANNELS - 6)
    for front in blocks.sites.wavefronts() if prior.context is not None else [np.arange(len(blocks))]:
        for rows in np.split(front, range(BLOCKS_AT_ONCE, len(front), BLOCKS_AT_ONCE)):
            earlier = torch.from_numpy(blocks.sites.earlier_neighbours[rows])
            context = None if prior.context is None else prior.context(described, summaries, earlier, mean_gains)
            means, log_scales = prior(side[rows], mean_gains[rows], context)
            block, channel = np.nonzero(blocks.used[rows])
            distributions = tables.look_up(means.numpy()[block, channel], log_scales.numpy()[block, channel])
            latents[rows[block], channel] = code(rows, *distributions)
            if prior.context is not None:
                described[rows] = describe(torch.from_numpy(latents[rows]), mean_gains[rows])
                summaries[rows] = prior.context.summarise(described[rows])
    return torch.from_numpy(latents)


def _round(latents: np.ndarray, error_costs: np.ndarray, centres: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Up or down, whichever costs less in bits and error together."""
    choices = np.stack([np.floor(latents), np.ceil(latents)], 1).astype(int)
    chances = np.take_along_axis(probabilities, (choices - centres[:, None]).clip(1 - REACH, REACH - 1) + REACH, 1)
    errors = error_costs[:, None] * np.square(choices - latents[:, None])
    costs = ERROR_EMPHASIS * errors - np.log2(chances + 2.0**-24)
    return np.where(costs[:, 0] <= costs[:, 1], *choices.T)


def _fixed_table(probabilities: np.ndarray) -> constriction.stream.model.Categorical:
    return constriction.stream.model.Categorical(probabilities.copy(), perfect=False)
