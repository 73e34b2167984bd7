"""The point side: RandLA-Net (Hu et al., CVPR 2020). Features are (batch, points, channels)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcacodec.pose.config import THINNING, Config

SPACING = 0.01  # metres between neighbouring points of the first level, roughly; it doubles with each level
STEM_WIDTH = 8


def gather(features: Tensor, index: Tensor) -> Tensor:
    """(batch, n, channels) at (batch, ...) gives (batch, ..., channels)."""
    batch, count, channels = features.shape
    rows = index.reshape(batch, -1) + count * torch.arange(batch, device=index.device)[:, None]
    return features.reshape(-1, channels).index_select(0, rows.flatten()).view(*index.shape, channels)


def max_pool(features: Tensor, index: Tensor) -> Tensor:
    gathered = gather(features, index)
    return gathered.squeeze(2) if index.shape[2] == 1 else gathered.max(2).values


class SharedMlp(nn.Module):
    def __init__(self, inputs: int, outputs: int, activate: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.activate = activate

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.linear(x.flatten(0, -2))).view(*x.shape[:-1], -1)
        return functional.leaky_relu(y, 0.2) if self.activate else y


class AttentivePooling(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.score = nn.Linear(inputs, inputs, bias=False)
        self.mlp = SharedMlp(inputs, outputs)

    def forward(self, features: Tensor, positions: Tensor, neighbours: Tensor) -> Tensor:
        x = torch.cat([gather(features, neighbours), positions], 3)
        return self.mlp((x * self.score(x).softmax(2)).sum(2))


class DilatedResidualBlock(nn.Module):
    """Two rounds of local spatial encoding and attentive pooling."""

    def __init__(self, inputs: int, outputs: int, spacing: float) -> None:
        super().__init__()
        self.spacing = spacing
        quarter, half = outputs // 4, outputs // 2
        self.narrow = SharedMlp(inputs, quarter)
        self.position1, self.pool1 = SharedMlp(10, quarter), AttentivePooling(half, quarter)
        self.position2, self.pool2 = SharedMlp(quarter, quarter), AttentivePooling(half, half)
        self.widen = SharedMlp(half, outputs, activate=False)
        self.shortcut = SharedMlp(inputs, outputs, activate=False)

    def forward(self, features: Tensor, xyz: Tensor, neighbours: Tensor) -> Tensor:
        others = gather(xyz, neighbours)
        own = xyz[:, :, None].expand_as(others)
        relative = (own - others) / self.spacing
        positions = self.position1(torch.cat([relative.norm(dim=3, keepdim=True), relative, own, others], 3))
        x = self.pool1(self.narrow(features), positions, neighbours)
        x = self.pool2(x, self.position2(positions), neighbours)
        return functional.leaky_relu(self.widen(x) + self.shortcut(features), 0.2)


class PointBranch(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        widths = config.point_widths
        self.stem = SharedMlp(9, STEM_WIDTH)
        self.encoders = nn.ModuleList(
            DilatedResidualBlock(inputs, outputs, SPACING * 2**level)
            for level, (inputs, outputs) in enumerate(zip((STEM_WIDTH, *widths), widths, strict=False))
        )
        skips = [*reversed(widths[:-1]), widths[0]]
        self.decoders = nn.ModuleList(
            SharedMlp(coarse + skip, skip) for coarse, skip in zip((widths[-1], *skips), skips, strict=False)
        )
        self.widths = [*widths, *skips]  # at each fusion site

    def encode(self, stage: int, features: Tensor, xyz: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        """Features of this level's points, and of the next level's."""
        count = features.shape[1]
        fine = self.encoders[stage](features, xyz[:, :count], neighbours)
        return fine, max_pool(fine, neighbours[:, : count // THINNING])

    def decode(self, stage: int, coarse: Tensor, skip: Tensor, parents: Tensor) -> Tensor:
        return self.decoders[stage](torch.cat([skip, max_pool(coarse, parents)], 2))
