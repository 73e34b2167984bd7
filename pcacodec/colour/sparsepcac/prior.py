"""The entropy model: a hyperprior and a masked convolution give each latent a Laplace distribution.

In float64 (see `make_exact`) every weight and activation is a small fixed-point number, so sums of products are
exact in any order and the same layers give the same probabilities on every machine.
"""

from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from pcacodec.colour.sparsepcac.blocks import CHANNELS, Blocks
from pcacodec.colour.sparsepcac.convolution import SparseConv
from pcacodec.colour.sparsepcac.sites import Sites
from pcacodec.colour.sparsepcac.transform import LAMBDAS

HYPER_CHANNELS = 16
HYPER_LIMIT = 7  # hyper latents lie within this of zero
LOG_SCALES = (-4.5, 6.0)  # the range of log2 of the Laplace scale
TAP_CHANNELS = 32
# 18 bits of weight and 20 of activation leave 15 of float64's 53 for the count of terms in a sum.
WEIGHT_UNIT, WEIGHT_LIMIT = 2.0**-14, 16
ACTIVATION_UNIT, ACTIVATION_LIMIT = 2.0**-10, 1024
NEARNESS = np.array([128 // (x * x + y * y + z * z) ** 2 for x, y, z in list(product(range(-2, 3), repeat=3))[:62]]) + 1


def fixed(x: Tensor) -> Tensor:
    """Activations as the exact model keeps them. Training skips this: the rounding is far below its own noise."""
    if x.dtype != torch.float64:
        return x
    return (x / ACTIVATION_UNIT).round_().mul_(ACTIVATION_UNIT).clamp_(-ACTIVATION_LIMIT, ACTIVATION_LIMIT)


def describe(latents: Tensor, mean_gains: Tensor) -> Tensor:
    """What rounded latents tell others: their means in one unit for all blocks, and the size of their details."""
    return fixed(torch.cat([latents[:, :3] * (8 / mean_gains), latents[:, 3:].abs().sqrt()], 1))


class Hyperprior(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // 2
        self.conv0, self.down0 = SparseConv(CHANNELS, narrow), SparseConv(narrow, narrow)
        self.conv1, self.down1 = SparseConv(narrow, narrow), SparseConv(narrow, HYPER_CHANNELS)
        self.up1, self.deconv1 = SparseConv(HYPER_CHANNELS, narrow, gain=0.3), SparseConv(narrow, narrow)
        self.up0, self.deconv0 = SparseConv(narrow, narrow), SparseConv(narrow, width)
        self.rate_gain = nn.Parameter(torch.full((len(LAMBDAS), HYPER_CHANNELS), 2.0))
        # The factorized prior: a learned histogram for each rate and channel.
        values = torch.arange(-HYPER_LIMIT, HYPER_LIMIT + 1.0)
        self.rate_logits = nn.Parameter(-values.abs().repeat(len(LAMBDAS), HYPER_CHANNELS, 1))

    def encode(self, described: Tensor, sites: Sites, rates: Tensor) -> Tensor:
        """Unrounded hyper latents, two scales above the latents."""
        x = torch.cat([described[:, :3] / 16, described[:, 3:]], 1)
        x = self.down0(self.conv0(x, sites.same), sites.down).relu()
        x = self.down1(self.conv1(x, sites.coarser.same), sites.coarser.down)
        return HYPER_LIMIT * nn.functional.softsign(x * self.rate_gain[rates] / HYPER_LIMIT)

    def decode(self, hyper_latents: Tensor, sites: Sites) -> Tensor:
        x = fixed(self.up1(hyper_latents, sites.coarser.up))
        x = fixed(self.deconv1(x, sites.coarser.same)).relu()
        x = fixed(self.up0(x, sites.up))
        return fixed(self.deconv0(x, sites.same))


class Context(nn.Module):
    """The masked 5x5x5 convolution. A 1x1x1 one narrows its input first."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(CHANNELS - 3, TAP_CHANNELS - 6)
        self.masked = nn.Linear(len(NEARNESS) * TAP_CHANNELS, width)
        self.scale_from_average = nn.Parameter(torch.full((CHANNELS - 3,), 2.5))

    def summarise(self, described: Tensor) -> Tensor:
        return fixed(self.narrow(described[:, 3:]))

    def forward(
        self, described: Tensor, summaries: Tensor, earlier: Tensor, mean_gains: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The convolution at the sites whose `earlier` neighbours are given, and the average of those neighbours."""
        present, rows = (earlier >= 0)[:, :, None], earlier.clamp(min=0)
        weights = (torch.from_numpy(NEARNESS).to(described) * mean_gains[rows, 0] * present[:, :, 0]).to(described)
        total = nn.functional.embedding_bag(rows, described, per_sample_weights=weights, mode="sum")
        average = fixed(total / weights.sum(1, keepdim=True).clamp(min=1))
        differences = described[:, :3][rows] - average[:, None, :3]
        colours = fixed(torch.cat([(differences / 2).clamp(-8, 8), differences.abs().sqrt()], 2))
        taps = torch.cat([nn.functional.embedding(rows, summaries), colours.to(summaries)], 2) * present
        return fixed(self.masked(taps.flatten(1))), average


class Prior(nn.Module):
    """`kind` is one of PRIORS. All of them know the rate, and how many voxels a block holds."""

    def __init__(self, width: int, kind: str) -> None:
        super().__init__()
        self.hyperprior = Hyperprior(width) if kind in ("hyper", "joint") else None
        self.context = Context(width) if kind in ("autoregressive", "joint") else None
        self.rate_features = nn.Parameter(torch.randn(len(LAMBDAS), width) / 4)
        self.count_features = nn.Linear(16, width)
        inputs = width + width * (self.hyperprior is not None) + (width + CHANNELS) * (self.context is not None)
        self.mix0 = nn.Linear(inputs, 2 * width)
        self.mix1 = nn.Linear(2 * width, 2 * width)
        self.mix2 = nn.Linear(2 * width, 2 * CHANNELS)

    def make_exact(self) -> "Prior":
        for weight in self.double().requires_grad_(False).parameters():
            weight.div_(WEIGHT_UNIT).round_().mul_(WEIGHT_UNIT).clamp_(-WEIGHT_LIMIT, WEIGHT_LIMIT)
        return self

    def side_features(self, blocks: Blocks, rates: Tensor, hyper_latents: Tensor | None) -> Tensor:
        """All that is known of each block before any latent is."""
        marks = np.array([0, 1, 2, 4, 7, 11, 16, 23, 31, 40, 50, 60, 70, 85, 100, 130, 512])
        ramps = ((blocks.counts[:, None] - marks[:-1]) / np.diff(marks)).clip(0, 1)
        counts = self.count_features(fixed(blocks.tensor(ramps).to(self.rate_features)))
        known = fixed(counts + self.rate_features[rates])
        if self.hyperprior is None or hyper_latents is None:
            return known
        return torch.cat([known, self.hyperprior.decode(hyper_latents, blocks.sites)], 1)

    def forward(self, side: Tensor, mean_gains: Tensor, context: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """The mean and the log2 of the scale of each latent, from three 1x1x1 convolutions."""
        base_mean = base_scale = side.new_zeros(())
        if self.context is not None and context is not None:
            convolved, average = context
            base_mean, sizes = average[:, :3], fixed(average[:, 3:].sqrt())
            base_scale = nn.functional.pad((sizes - 1) * self.context.scale_from_average, (3, 0))
            side = torch.cat([side, convolved, fixed(base_mean / 32), sizes], 1)
        x = fixed(self.mix0(side)).relu()
        x = fixed(self.mix1(x)).relu()
        means, log_scales = fixed(self.mix2(x)).to(mean_gains).chunk(2, 1)
        means = torch.cat([(base_mean + 2 * means[:, :3]) * (mean_gains / 8), means[:, 3:] / 16], 1)
        return means, 2 * log_scales + base_scale
