"""The two sizes of the network, and how each is trained."""

from dataclasses import dataclass

FRAME_PIXELS = 640 * 480
THINNING = 4  # each encoder stage keeps one point in four


@dataclass(frozen=True)
class Config:
    backbone: str  # the published ImageNet weights, by their name on the Hugging Face hub
    blocks: tuple[int, ...]  # residual blocks in each ResNet layer
    layer_strides: tuple[int, ...]
    stage_ends: tuple[int, ...]  # ResNet layers passed by the end of each encoder stage; pyramid pooling ends the last
    pyramid_bins: tuple[int, ...]
    pyramid_width: int
    decoder_widths: tuple[int, ...]
    decoder_strides: tuple[int, ...]
    point_widths: tuple[int, ...]
    neighbours: int  # of a point among points
    pixel_neighbours: int  # of a point among pixels
    head_widths: tuple[int, ...]
    crop: int | None  # the side of a training crop, or None for whole frames
    batch: int
    steps: int
    learning_rate: float
    pose_spread: float  # degrees by which rendered poses stray from the training poses
    point_neighbours: int = 1  # of a pixel among points
    points: int = 12_288  # in a 640 x 480 frame
    fusion: bool = True

    @property
    def encoder_strides(self) -> tuple[int, ...]:
        return tuple(4 << self.layer_strides[:end].count(2) for end in self.stage_ends)

    @property
    def fusion_sites(self) -> list[tuple[int, int]]:
        """The point level and the image stride after each encoder stage, then after each decoder stage."""
        depth = len(self.stage_ends)
        levels = [*range(1, depth + 1), *reversed(range(depth))]
        return list(zip(levels, (*self.encoder_strides, *self.decoder_strides), strict=True))

    def point_count(self, pixels: int) -> int:
        """Points are equally dense in crops and in frames, so that their neighbourhoods look alike."""
        unit = THINNING ** len(self.stage_ends)
        return unit * max(round(self.points * pixels / FRAME_PIXELS / unit), self.neighbours // THINNING)


CONFIGS = {
    "paper": Config(
        backbone="timm/resnet34.a1_in1k",
        blocks=(3, 4, 6, 3),
        layer_strides=(1, 2, 1, 1),
        stage_ends=(1, 2, 4, 4),
        pyramid_bins=(1, 2, 3, 6),
        pyramid_width=1024,
        decoder_widths=(256, 64, 64, 64),
        decoder_strides=(4, 2, 2, 1),
        point_widths=(64, 128, 256, 512),
        neighbours=16,
        pixel_neighbours=16,
        head_widths=(128, 128, 128),
        crop=None,
        batch=3,
        steps=200_000,
        learning_rate=1e-3,
        pose_spread=60,
    ),
    "small": Config(
        backbone="timm/resnet18.a1_in1k",
        blocks=(2, 2, 2),
        layer_strides=(1, 2, 2),
        stage_ends=(1, 2, 3),
        pyramid_bins=(2, 4),
        pyramid_width=128,
        decoder_widths=(64, 32, 32),
        decoder_strides=(8, 4, 4),
        point_widths=(32, 64, 128),
        neighbours=8,
        pixel_neighbours=4,
        head_widths=(96, 96),
        crop=128,
        batch=8,
        steps=6_000,
        learning_rate=3e-3,
        pose_spread=15,
    ),
}
