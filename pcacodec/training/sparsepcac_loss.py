"""SparsePCAC's loss: bits a point + lambda x the mean squared error of YUV."""

import math

import torch
from torch import Tensor

from pcacodec.colour.sparsepcac.network import Network
from pcacodec.colour.sparsepcac.prior import HYPER_LIMIT, LOG_SCALES, Hyperprior, Prior, describe
from pcacodec.colour.sparsepcac.transform import LAMBDAS
from pcacodec.training.sparsepcac_data import Batch


def quantise(latents: Tensor, noise: bool) -> Tensor:
    """A stand-in for rounding that has a gradient."""
    if noise:
        return latents + torch.rand_like(latents) - 0.5
    # The value is really rounded. The gradient is that of a soft step: a nudge matters only near a threshold.
    soft = torch.sigmoid((latents - latents.detach().floor() - 0.5) * 8)
    return latents.detach().round() + (soft - soft.detach())


def rate_cost(prior: Prior, batch: Batch, latents: Tensor, quantised: Tensor, hyper_price: float) -> Tensor:
    """Bits a point of each cloud, with those of the hyper latents counted `hyper_price` times."""
    blocks, rates = batch.blocks, batch.geometry.rates
    mean_gains = blocks.tensor(blocks.mean_gains).float()
    described = describe(latents.detach().round(), mean_gains)
    bits, hyper_latents, context = latents.new_zeros(()), None, None
    if prior.hyperprior is not None:
        parents = blocks.tensor(blocks.sites.coarser.parents[blocks.sites.parents])
        hyper_rates = rates.new_zeros(len(blocks.sites.coarser.coarser)).index_copy(0, parents, rates)
        hyper_latents = quantise(prior.hyperprior.encode(described, blocks.sites, hyper_rates), noise=True)
        bits = hyper_price * batch.sum_by_cloud(_factorized_bits(prior.hyperprior, hyper_latents, hyper_rates), 5)
    if prior.context is not None:
        earlier = blocks.tensor(blocks.sites.earlier_neighbours)
        context = prior.context(described, prior.context.summarise(described), earlier, mean_gains)
    means, log_scales = prior(prior.side_features(blocks, rates, hyper_latents), mean_gains, context)
    bits = bits + batch.sum_by_cloud(_laplace_bits(quantised - means, log_scales) * batch.geometry.used, 3)
    return bits / _points(batch)


def distortion_cost(network: Network, batch: Batch, quantised: Tensor) -> Tensor:
    """Lambda x the mean squared error of each cloud."""
    errors = network.decoder(quantised * batch.geometry.used, batch.geometry) - batch.yuv
    return batch.blocks.tensor(LAMBDAS)[batch.rates] * batch.sum_by_cloud(errors.square(), 0) / (3 * _points(batch))


def _points(batch: Batch) -> Tensor:
    return batch.sum_by_cloud(batch.blocks.tensor(batch.blocks.counts[:, None]), 3)


def _laplace_bits(offsets: Tensor, log_scales: Tensor) -> Tensor:
    """-log2 of the mass of a Laplace distribution within a half of each offset from its mean."""
    # A scale beyond its range keeps its gradient, and a small penalty leads it back.
    limited = log_scales.clamp(*LOG_SCALES)
    inverse = torch.exp2(-(log_scales + (limited - log_scales).detach()))
    near, far = offsets.abs().clamp(max=0.5), offsets.abs().clamp(min=0.5)
    inside = torch.log(-(torch.expm1((near - 0.5) * inverse) + torch.expm1((-near - 0.5) * inverse)) / 2)
    return ((far - 0.5) * inverse - inside) / math.log(2) + 1e-3 * (log_scales - limited).square()


def _factorized_bits(hyperprior: Hyperprior, values: Tensor, rates: Tensor) -> Tensor:
    """Noise turns a histogram into straight lines between its bins."""
    bins = torch.arange(-HYPER_LIMIT, HYPER_LIMIT + 1, device=values.device)
    shares = (1 - (values[:, :, None] - bins).abs()).relu()
    return -torch.log2((shares * hyperprior.rate_logits.softmax(2)[rates]).sum(2) + 1e-9)
