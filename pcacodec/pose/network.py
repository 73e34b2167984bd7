"""The two branches side by side, fused in both directions after every stage, and the heads."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pcacodec.pose.config import Config
from pcacodec.pose.image_branch import ImageBranch
from pcacodec.pose.inputs import Inputs
from pcacodec.pose.point_branch import PointBranch, SharedMlp, gather, max_pool


def _as_rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


class Fusion(nn.Module):
    """What is joined is added to a branch's own feature, so that training starts from the ImageNet features."""

    def __init__(self, pixel_width: int, point_width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.from_pixels = SharedMlp(pixel_width, point_width)
        self.join_points = SharedMlp(2 * point_width, point_width)
        self.from_points = SharedMlp(point_width, pixel_width)
        self.join_pixels = SharedMlp(2 * pixel_width, pixel_width)
        nn.init.constant_(self.join_pixels.norm.weight, 0.1)

    def forward(self, image: Tensor, points: Tensor, inputs: Inputs, site: int) -> tuple[Tensor, Tensor]:
        pixels = _as_rows(image)
        measured = inputs.measured[:, :: self.stride, :: self.stride].flatten(1)[..., None]
        appearance = self.from_pixels(max_pool(pixels, inputs.near_pixels[site]))
        geometry = max_pool(self.from_points(points), inputs.near_points[site]) * measured
        points = points + self.join_points(torch.cat([points, appearance], 2))
        pixels = pixels + self.join_pixels(torch.cat([pixels, geometry], 2))
        return pixels.unflatten(1, image.shape[2:]).permute(0, 3, 1, 2), points


def _head(widths: list[int]) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Ffb6d(nn.Module):
    """`forward` gives a feature for each point. The heads are apart, since only an object's points need offsets."""

    def __init__(self, config: Config, objects: int, keypoints: int) -> None:
        super().__init__()
        self.config = config
        self.image, self.points = ImageBranch(config), PointBranch(config)
        sites = zip(self.image.widths, self.points.widths, config.fusion_sites, strict=True)
        self.fusions = nn.ModuleList(Fusion(a, b, stride) for a, b, (_, stride) in sites if config.fusion)
        widths = [self.image.widths[-1] + self.points.widths[-1], *config.head_widths]
        self.label_head = _head([*widths, 1 + objects])
        self.centre_head = _head([*widths, 3])
        self.keypoint_head = _head([*widths, 3 * keypoints])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs) -> Tensor:
        depth = len(self.config.stage_ends)
        image, points = self.image.resnet.stem(inputs.image), self.points.stem(inputs.points)
        skips = []
        for stage in range(depth):
            fine, coarse = self.points.encode(stage, points, inputs.points[..., :3], inputs.neighbours[stage])
            skips.append(points if stage else fine)
            image, points = self._fuse(stage, self.image.encode(stage, image), coarse, inputs)
        for stage in range(depth):
            image = self.image.decode(stage, image, inputs.measured.shape[1:])
            points = self.points.decode(stage, points, skips.pop(), inputs.parents[-1 - stage])
            image, points = self._fuse(depth + stage, image, points, inputs)
        row, column = (inputs.pixels // self.config.decoder_strides[-1]).unbind(2)
        return torch.cat([gather(_as_rows(image), row * image.shape[3] + column), points], 2)

    def labels(self, features: Tensor) -> Tensor:
        """Logits: the background, then each object."""
        return self.label_head(features).float()

    def offsets(self, features: Tensor) -> Tensor:
        """(..., 1 + keypoints, 3): to the centre, then to each keypoint, in diameters."""
        return torch.cat([self.centre_head(features), self.keypoint_head(features)], -1).unflatten(-1, (-1, 3)).float()

    def _fuse(self, site: int, image: Tensor, points: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return self.fusions[site](image, points, inputs, site) if self.config.fusion else (image, points)
