"""The image side: a ResNet encoder and a PSPNet decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcacodec.pose.config import Config

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def convolution(inputs: int, outputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class ResNet(nn.Module):
    """Parameters have the names that the published weights use."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.widths = [64] + [64 << index for index in range(len(config.blocks))]
        for index, (count, stride) in enumerate(zip(config.blocks, config.layer_strides, strict=True)):
            inputs, width = self.widths[index : index + 2]
            blocks = [BasicBlock(inputs, width, stride), *(BasicBlock(width, width, 1) for _ in range(count - 1))]
            self.add_module(f"layer{index + 1}", nn.Sequential(*blocks))

    def stem(self, image: Tensor) -> Tensor:
        """From (batch, height, width, 3) bytes to features at stride 4."""
        mean, deviation = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=image.device)
        x = ((image - mean) / deviation).permute(0, 3, 1, 2)
        return functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu()

    def layers(self, x: Tensor, start: int, end: int) -> Tensor:
        for index in range(start, end):
            x = self.get_submodule(f"layer{index + 1}")(x)
        return x


class PyramidPooling(nn.Module):
    """A network trained on crops divides each crop-sized part of a frame into bins, not the frame as a whole."""

    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.bins = config.pyramid_bins
        self.window = config.crop and config.crop // config.encoder_strides[-1]
        width = inputs // 4
        self.branches = nn.ModuleList(nn.Conv2d(inputs, width, 1, bias=False) for _ in self.bins)
        self.bottleneck = convolution(inputs + width * len(self.bins), config.pyramid_width, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts, size = [x], x.shape[2:]
        for bins, branch in zip(self.bins, self.branches, strict=True):
            rows, columns = (max(1, round(bins * side / (self.window or side))) for side in size)
            pooled = branch(functional.adaptive_avg_pool2d(x, (rows, columns)))
            parts.append(functional.interpolate(pooled, size, mode="bilinear"))
        return self.bottleneck(torch.cat(parts, 1))


class ImageBranch(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.ends, self.strides = config.stage_ends, config.decoder_strides
        self.resnet = ResNet(config)
        self.pyramid = PyramidPooling(self.resnet.widths[-1], config)
        decoder = [config.pyramid_width, *config.decoder_widths]
        self.decoders = nn.ModuleList(convolution(a, b, 3) for a, b in pairwise(decoder))
        self.widths = [self.resnet.widths[end] for end in self.ends[:-1]] + decoder  # at each fusion site

    def encode(self, stage: int, x: Tensor) -> Tensor:
        x = self.resnet.layers(x, self.ends[stage - 1] if stage else 0, self.ends[stage])
        return self.pyramid(x) if stage == len(self.ends) - 1 else x

    def decode(self, stage: int, x: Tensor, frame_size: torch.Size) -> Tensor:
        size = tuple(-(-side // self.strides[stage]) for side in frame_size)
        return self.decoders[stage](x if size == x.shape[2:] else functional.interpolate(x, size, mode="bilinear"))
