"""Training clips: a few frames of a surface that bends, each voxelised afresh, with new noise and light."""

import numpy as np

from pcacodec.training.synthesis import Corpus, in_shell, voxelise
from pcacodec.training.trainer import Cloud

FRAMES = 4
VOXELS_PER_FRAME = 20_000
KINDS = {"solid": 0.76, "sparse": 0.06, "rough": 0.08, "scan": 0.1}
MARGIN = 48  # voxels of room to move in, below the lowest


def draw_clip(corpus: Corpus, rng: np.random.Generator, voxels: int = VOXELS_PER_FRAME) -> Cloud:
    """A clip is stored as one cloud: its frames, one after another."""
    kind = rng.choice(list(KINDS), p=list(KINDS.values()))
    xyz, rgb = corpus.draw_samples(rng, voxels, kind)
    xyz, rgb = (xyz - xyz.min(0) + rng.uniform(0, 64, 3)).astype(np.float32), rgb.astype(np.float32)
    velocity, freedom = _velocity(rng, xyz), _freedom(rng, xyz)
    # How much each frame differs from the others in ways that no smooth motion explains.
    wrinkles, flicker, grain, blotches = (_amount(rng, most) for most in (0.9, 0.04, 3, 3))
    shell_seed = rng.integers(2**32)  # one voxeliser makes all the frames
    frames = []
    for time in range(FRAMES):
        moves = time * velocity + wrinkles * (_waves(rng, xyz, 3, 8, 64) + _waves(rng, xyz, 3, 40, 120))
        light = 1 + flicker * _waves(rng, xyz, 1, 16, 200) * freedom
        if rng.random() < 0.25:
            rgb = _uncover(rng, xyz, rgb)
        moved = xyz + freedom * moves + MARGIN
        seen = (moved >= 0).all(1)
        if kind == "solid":
            seen &= in_shell(np.random.default_rng(shell_seed), moved)
        elif wrinkles:  # a sensor does not hit the same spots twice
            seen &= rng.random(len(xyz)) > 0.3 * freedom[:, 0]
        keys, colours = voxelise(moved[seen], (rgb * light)[seen], keep_origin=True)
        colours += _noise(rng, keys, 0, grain) + _noise(rng, keys, int(rng.integers(1, 3)), blotches)
        frames.append((keys, np.rint(colours).clip(0, 255).astype(np.uint8)))
    all_keys, all_colours = zip(*frames, strict=True)
    return np.concatenate(all_keys), np.concatenate(all_colours)


def frames_of(clip: Cloud) -> list[Cloud]:
    """A frame ends where the keys stop rising."""
    starts = 1 + np.flatnonzero(np.diff(clip[0]) <= 0)
    return list(zip(np.split(clip[0], starts), np.split(clip[1], starts), strict=True))


def _amount(rng: np.random.Generator, most: float) -> float:
    """Now and then none, as in rendered video."""
    return 0 if rng.random() < 0.15 else most * 2 ** rng.uniform(-3, 0)


def _velocity(rng: np.random.Generator, xyz: np.ndarray) -> np.ndarray:
    """In voxels a frame: a drift, a turn and a bend. Sometimes a part goes its own way, like a limb."""
    velocity = (
        rng.normal(size=3) + np.cross(rng.normal(size=3) / 150, xyz - xyz.mean(0)) + _waves(rng, xyz, 3, 120, 400) / 2
    )
    if rng.random() < 0.3:
        velocity += (_waves(rng, xyz, 1, 150, 400) > 0.6) * rng.normal(size=3)
    return (velocity * 2 ** rng.uniform(-3.5, 1.2)).astype(np.float32)


def _freedom(rng: np.random.Generator, xyz: np.ndarray) -> np.ndarray:
    """One where the surface moves. Sometimes a part stands quite still."""
    if rng.random() < 0.8:
        return np.ones((len(xyz), 1), np.float32)
    return (_waves(rng, xyz, 1, 150, 400) + rng.uniform(-1, 0.5)).clip(0, 1)


def _uncover(rng: np.random.Generator, xyz: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Gives some patches the colours of other places, which the frame before cannot predict."""
    patches = _waves(rng, xyz, 1, 30, 150) > rng.uniform(0.8, 2)
    return np.where(patches, np.roll(rgb, rng.integers(len(rgb)), 0), rgb) * 0.7 + rgb * 0.3


def _waves(rng: np.random.Generator, xyz: np.ndarray, channels: int, shortest: float, longest: float) -> np.ndarray:
    """A smooth random function of position, with a variance of about one. Wavelengths are in voxels."""
    count = 8
    lengths = shortest * (longest / shortest) ** rng.random(count)
    directions = rng.normal(size=(3, count))
    frequencies = directions / np.linalg.norm(directions, axis=0) * 2 * np.pi / lengths
    amplitudes = rng.normal(size=(count, channels)) * np.sqrt(2 * lengths / lengths.sum())[:, None]
    phases = xyz @ frequencies.astype(np.float32) + rng.uniform(0, 2 * np.pi, count).astype(np.float32)
    return np.sin(phases) @ amplitudes.astype(np.float32)


def _noise(rng: np.random.Generator, keys: np.ndarray, height: int, size: float) -> np.ndarray:
    """Noise, mostly in brightness, that is the same within each cell of `height`."""
    cells, cell_of_voxel = np.unique(keys >> 3 * height, return_inverse=True)
    noise = rng.normal(size=(len(cells), 1)) + 0.5 * rng.normal(size=(len(cells), 3))
    return size / 2**height * noise[cell_of_voxel]
