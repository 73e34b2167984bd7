"""The ways to train SparsePCAC."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int
    clouds: int  # distinct ones; training goes round them
    voxels: int  # in a cloud
    batch: int  # clouds in a step
    kinds: dict[str, float]  # the share of each kind of cloud
    photo_share: float  # of meshes that have a photo projected on them, in place of their texture
    learning_rates: tuple[float, float]  # at the start and at the end
    muon: bool  # whether the large matrices take Muon's steps in place of Adam's
    noise: bool  # whether uniform noise stands in for rounding; if not, latents are really rounded
    encoder_from: float  # the share of the steps before the encoder network joins in
    balance: float  # each cloud's loss is divided by this power of itself, so that high rates do not drown low ones


RECIPES = {
    "quick": Recipe(
        steps=3200,
        clouds=1600,
        voxels=10_000,
        batch=3,
        kinds={"solid": 0.7, "sparse": 0.08, "rough": 0.1, "scan": 0.12},
        photo_share=0.7,
        learning_rates=(1e-3, 2e-5),
        muon=True,
        noise=False,
        encoder_from=0.75,
        balance=0.75,
    ),
    "paper": Recipe(
        steps=50 * 6000 // 8,
        clouds=6000,
        voxels=100_000,
        batch=8,
        kinds={"solid": 1},
        photo_share=1,
        learning_rates=(1e-4, 2e-5),
        muon=False,
        noise=True,
        encoder_from=0,
        balance=0,
    ),
}
