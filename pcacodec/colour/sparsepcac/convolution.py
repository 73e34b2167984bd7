"""The sparse convolution layer, and its two back ends: plain torch for CPUs, spconv for GPUs."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from pcacodec.colour.sparsepcac.sites import KernelMap
from pcacodec.errors import MissingExtraError
from pcacodec.system.devices import find_device


def convolution_device(name: str | None) -> torch.device:
    """The named device; by default the GPU, if torch sees one and spconv is built for it."""
    device = find_device(name)
    if device.type == "cpu" or _spconv_has_cuda():
        return device
    if name is not None:
        raise MissingExtraError("cuda")
    return torch.device("cpu")


def _spconv_has_cuda() -> bool:
    if find_spec("spconv") is None:
        return False
    from spconv.cppconstants import CPU_ONLY_BUILD

    return not CPU_ONLY_BUILD


class SparseConv(nn.Module):
    """A 3x3x3 convolution. The kernel map makes it plain, strided or transposed."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(27 * inputs, outputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor, pairs: KernelMap) -> Tensor:
        kind = features.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else self.weight.dtype
        sums = BACK_ENDS[kind](features.to(dtype), self.weight.to(dtype).unflatten(0, (27, -1)), pairs)
        return sums * pairs.target_gain.to(dtype) + self.bias.to(dtype)


class _GatherAndMultiply(torch.autograd.Function):
    """The backward pass gathers again: autograd would keep a copy of the features for every tap."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, pairs: KernelMap) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.pairs = pairs
        sums = features.new_zeros(len(pairs.target_gain), weight.shape[2])
        for tap, sources, targets, count in zip(weight, pairs.sources, pairs.targets, pairs.counts, strict=True):
            if count:
                sums.index_add_(0, targets[:count], (features.index_select(0, sources) @ tap)[:count])
        return sums

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, weight), pairs, of_sums = ctx.saved_tensors, ctx.pairs, gradients[0].contiguous()
        of_features, of_weight = torch.zeros_like(features), torch.zeros_like(weight)
        for tap, (sources, targets, count) in enumerate(zip(pairs.sources, pairs.targets, pairs.counts, strict=True)):
            if count:
                gathered = of_sums.index_select(0, targets)
                gathered[count:] = 0
                of_features.index_add_(0, sources, gathered @ weight[tap].T)
                torch.mm(features.index_select(0, sources).T, gathered, out=of_weight[tap])
        return of_features, of_weight, None


def convolve_with_torch(features: Tensor, weight: Tensor, pairs: KernelMap) -> Tensor:
    return _GatherAndMultiply.apply(features, weight, pairs)


def convolve_with_spconv(features: Tensor, weight: Tensor, pairs: KernelMap) -> Tensor:
    """spconv is given our pairs: its own stride 2 would make output sites that are no voxel's parent."""
    from spconv.core import ConvAlgo
    from spconv.pytorch.functional import indice_conv

    sides = [nn.utils.rnn.pad_sequence(list(side), batch_first=True) for side in (pairs.sources, pairs.targets)]
    counts = torch.tensor(pairs.counts, dtype=torch.int32, device=features.device)
    filters = weight.permute(2, 0, 1).unflatten(1, (3, 3, 3)).contiguous()
    return indice_conv(features, filters, torch.stack(sides).int(), counts, len(pairs.target_gain), ConvAlgo.Native)


BACK_ENDS = {"cpu": convolve_with_torch, "cuda": convolve_with_spconv}
