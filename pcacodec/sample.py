"""A generated cloud to try things on: a small planet with seas, mountains and clouds."""

import numpy as np

from pcacodec.cloud import PointCloud

RADIUS = 100  # of the sea, in voxels
RELIEF = 12  # of the highest mountains above it
SUN = np.array([-0.45, 0.45, 0.77])
GROUND = {  # colour by height, with the shore at 0
    -0.8: (10, 32, 84),
    -0.2: (20, 78, 146),
    -0.02: (70, 168, 190),
    0.0: (224, 208, 152),
    0.07: (104, 152, 66),
    0.3: (40, 98, 50),
    0.55: (134, 108, 76),
    0.75: (150, 142, 136),
    0.9: (248, 248, 252),
}


def sample_cloud() -> PointCloud:
    """About 130,000 voxels on an 8-bit grid, with 8-bit colour."""
    rng = np.random.default_rng(11)
    land, grain, weather = (_Noise(rng, frequency) for frequency in (2.5, 25, 4))
    centre = RADIUS + RELIEF + 1
    cells = _shell(centre)
    distance = np.linalg.norm(cells - centre, axis=1)
    up = ((cells - centre) / distance[:, None]).astype(np.float32)
    height = land(up) + 0.03
    on_surface = np.abs(distance - RADIUS - RELIEF * np.clip(height, 0, 1)) < 0.65
    cells, up, height = cells[on_surface], up[on_surface], height[on_surface]

    rgb = np.stack([np.interp(height, list(GROUND), channel) for channel in zip(*GROUND.values(), strict=True)], 1)
    rgb = _whiten(rgb, (np.abs(up[:, 1]) + 0.1 * height - 0.88) * 40)
    facing_sun = land(up) - land(up + 0.01 * SUN)
    rgb *= (1 + (height > 0) * (3 * facing_sun + 0.1 * grain(up)))[:, None]
    rgb = _whiten(rgb, (weather(up * (1, 2.5, 1)) - 0.35) * 1.6)
    rgb *= (0.75 + 0.25 * up @ SUN)[:, None]
    return PointCloud.from_arrays(cells.astype(np.float32), np.clip(rgb, 0, 255).round().astype(np.uint8))


class _Noise:
    """Fractal noise of about -1..1: waves in random directions, weaker as they get shorter."""

    def __init__(self, rng: np.random.Generator, frequency: float) -> None:
        octaves = np.geomspace(1, 24, 48)
        directions = rng.normal(size=(3, len(octaves)))
        self.waves = (directions / np.linalg.norm(directions, axis=0) * frequency * octaves).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, len(octaves)).astype(np.float32)
        self.strengths = (0.2 * octaves**-0.8).astype(np.float32)

    def __call__(self, places: np.ndarray) -> np.ndarray:
        pieces = np.array_split(places.astype(np.float32), 64)
        return np.concatenate([np.sin(piece @ self.waves + self.phases) @ self.strengths for piece in pieces])


def _shell(centre: int) -> np.ndarray:
    """The cells that the surface can pass through."""
    squares = np.arange(-centre, centre + 1, dtype=np.int16) ** 2
    squared = squares[:, None, None].astype(np.int32) + squares[:, None] + squares
    return np.argwhere((squared >= (RADIUS - 1) ** 2) & (squared <= (RADIUS + RELIEF + 1) ** 2))


def _whiten(rgb: np.ndarray, amount: np.ndarray) -> np.ndarray:
    return rgb + (250 - rgb) * np.clip(amount, 0, 1)[:, None]
