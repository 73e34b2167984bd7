"""SparsePCAC's loss: bits a point + lambda x the mean squared error of YUV."""

import math

import torch
from torch import Tensor

from pcacodec.colour.sparsepcac.network import Network
from pcacodec.colour.sparsepcac.prior import HYPER_LIMIT, LOG_SCALES, Hyperprior, Prior, describe
from pcacodec.colour.sparsepcac.transform import LAMBDAS
from pcacodec.training.sparsepcac_data import Batch


def cloud_losses(network: Network, batch: Batch, latents: Tensor, noise: bool, hyper_price: float) -> Tensor:
    """The loss of each cloud, with the bits of hyper latents counted `hyper_price` times."""
    means, log_scales, hyper_bits = _predict(network.prior, batch, latents.detach().round())
    if noise:
        quantised = _add_noise(latents)
        bits = _laplace_bits(quantised - means, log_scales)
    else:
        quantised, bits = _round(latents, means, log_scales, batch.geometry.error_costs)
    total = batch.sum_by_cloud(bits * batch.geometry.used, 3) + hyper_price * hyper_bits
    if latents.requires_grad:  # a frozen transform's error is no concern of the prior
        errors = network.decoder(quantised * batch.geometry.used, batch.geometry) - batch.yuv
        total = total + batch.blocks.tensor(LAMBDAS)[batch.rates] * batch.sum_by_cloud(errors.square(), 0) / 3
    return total / batch.sum_by_cloud(batch.blocks.tensor(batch.blocks.counts[:, None]), 3)


def _predict(prior: Prior, batch: Batch, rounded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean and log scale of all latents at once, and the bits of each cloud's hyper latents."""
    blocks, rates = batch.blocks, batch.geometry.rates
    mean_gains = blocks.tensor(blocks.mean_gains).float()
    described = describe(rounded, mean_gains)
    bits, hyper_latents, context = rounded.new_zeros(()), None, None
    if prior.hyperprior is not None:
        parents = blocks.tensor(blocks.sites.coarser.parents[blocks.sites.parents])
        hyper_rates = rates.new_zeros(len(blocks.sites.coarser.coarser)).index_copy(0, parents, rates)
        hyper_latents = _add_noise(prior.hyperprior.encode(described, blocks.sites, hyper_rates))
        bits = batch.sum_by_cloud(_factorized_bits(prior.hyperprior, hyper_latents, hyper_rates), 5)
    if prior.context is not None:
        earlier = blocks.tensor(blocks.sites.earlier_neighbours)
        context = prior.context(described, prior.context.summarise(described), earlier, mean_gains)
    means, log_scales = prior(prior.side_features(blocks, rates, hyper_latents), mean_gains, context)
    return means, log_scales, bits


def _add_noise(values: Tensor) -> Tensor:
    return values + torch.rand_like(values) - 0.5


def _round(latents: Tensor, means: Tensor, log_scales: Tensor, error_costs: Tensor) -> tuple[Tensor, Tensor]:
    """Really rounded latents and their bits. The gradient is the cost of rounding up, not down, near a threshold."""
    below, rounded = latents.detach().floor(), latents.detach().round()
    soft_step = torch.sigmoid((latents - below - 0.5) * 8)
    nudge = soft_step - soft_step.detach()
    with torch.no_grad():
        rise = _laplace_bits(below + 1 - means, log_scales) - _laplace_bits(below - means, log_scales)
        # The decoder gives the error's slope at the rounded value. The jump's is that half way between the two.
        rise += 2 * error_costs * (below + 0.5 - rounded)
    return rounded + nudge, _laplace_bits(rounded - means, log_scales) + nudge * rise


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
