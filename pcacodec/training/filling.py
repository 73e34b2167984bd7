"""The recipes of `filling-PRESET`: a filling network for each size of cell, and one that codes the cells."""

from dataclasses import replace
from functools import partial

import numpy as np

from pcacodec.colour import DEFAULT_PRESET
from pcacodec.core.bits import Bits
from pcacodec.core.morton import to_cells, to_keys
from pcacodec.core.sorting import rows_of
from pcacodec.core.weights import Weights
from pcacodec.geometry.filling import scorer
from pcacodec.geometry.filling.blocks import list_blocks
from pcacodec.geometry.filling.cells import choose_cells
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.stream.limits import MAX_CELL, MAX_WIDE_CELL
from pcacodec.training import recipes
from pcacodec.training.filling_recording import RecordingScorer
from pcacodec.training.recording import RecordingOccupancy
from pcacodec.training.synthesis import Corpus, in_shell, voxelise
from pcacodec.training.trainer import KEPT_PER_CLOUD, Cloud, NetworkRecipe, Tensors

SIDES = range(2, MAX_CELL + 1)
LARGEST_SMALL_SIDE = 3
VOXELS_A_SURFACE = 150_000
ROUGH_SHARE, BOXES_SHARE = 0.15, 0.07
BOXES, BOX_SIDES = 8, (24, 160)
WAVES, WAVELENGTH_OCTAVES, MOST_STEEPNESS = 10, (4, 7.5), 0.06
VOXELS_A_VIEW = 10_000  # times the square of the side
CELL_ROUNDS = 30
CELL_LEARNING = recipes.Learning(1e5, 1e6, (200, 75))  # slow, since the cells of all clouds are much alike
# By side: the gain of a peak, and the least bend that makes one, in 1024ths of a nat.
PEAKS = {2: (1664, 512), 3: (1152, 448), 4: (1024, 320), 5: (1152, 192), 6: (1344, 144), 7: (1472, 112), 8: (1600, 96)}


def draw_surface(corpus: Corpus, rng: np.random.Generator) -> Cloud:
    """Mostly a large, solid piece of a mesh, wrinkled as cloth is: the meshes are smoother than captures."""
    if rng.random() < BOXES_SHARE:
        return _as_cloud(_boxes(rng))
    is_rough = rng.random() < ROUGH_SHARE
    xyz, _ = corpus.draw_samples(rng, VOXELS_A_SURFACE, "rough" if is_rough else "solid", photo=False)
    if corpus.meshes:  # a scan has its own wrinkles, and too few points to be voxelised again
        xyz = xyz + _wrinkles(rng, xyz.astype(np.float32))
        xyz = xyz if is_rough else xyz[in_shell(rng, xyz)]
    return _as_cloud(xyz)


def _as_cloud(xyz: np.ndarray) -> Cloud:
    keys, _ = voxelise(xyz, np.zeros((len(xyz), 1)))
    return keys, np.zeros((0, 3), np.uint8)


def _boxes(rng: np.random.Generator) -> np.ndarray:
    """Floors, walls and furniture, which lie along the axes as a turned mesh never does."""
    faces = []
    for _ in range(BOXES):
        corner, sides = rng.integers(BOX_SIDES[1] * 3, size=3), rng.integers(*BOX_SIDES, size=3)
        for axis in range(3):
            face = np.indices(np.where(np.arange(3) == axis, 1, sides).tolist()).reshape(3, -1).T + corner
            faces += [face, face + np.eye(3, dtype=int)[axis] * (sides[axis] - 1)][: rng.integers(3)]
    return np.concatenate(faces)


def _wrinkles(rng: np.random.Generator, xyz: np.ndarray) -> np.ndarray:
    """Displacements: a sum of waves, each of which comes and goes."""
    steepness, moves = rng.uniform(0, MOST_STEEPNESS), np.zeros_like(xyz)
    for length in 2 ** rng.uniform(*WAVELENGTH_OCTAVES, size=WAVES):
        direction, across, push = rng.normal(size=(3, 3)).astype(np.float32)
        phases = rng.uniform(0, 2 * np.pi, 2).astype(np.float32)
        wave = np.sin(xyz @ (direction * np.float32(2 * np.pi / length / np.linalg.norm(direction))) + phases[0])
        envelope = np.square(np.square(np.sin(xyz @ (across / np.float32(length)) + phases[1])))
        moves += (wave * envelope)[:, None] * (push * np.float32(length * steepness))
    return moves


def _recipes(small: tuple[int, ...], large: tuple[int, ...], rounds: int) -> list[NetworkRecipe]:
    """Small cells are many, so their networks have the hidden layers that take less time."""
    return [
        NetworkRecipe(
            scorer.network_name(side),
            partial(RecordingScorer, side=side),
            partial(_run_scorer, side=side),
            sizes=(scorer.INPUTS, *widths, scorer.output_count(side)),
            settings=PEAKS[side],
            learning=(0,) * (len(widths) + 3),  # it never learns while it fills
            rounds=rounds,
            batch=512,
            rate=4e-3,
        )
        for side, widths in ((side, small if side <= LARGEST_SMALL_SIDE else large) for side in SIDES)
    ]


def _run_scorer(network: RecordingScorer, _: Tensors, cloud: Cloud, rng: np.random.Generator, side: int) -> float:
    voxels, cells = _view(cloud, rng, side, Occupancy(DEFAULT_PRESET))
    blocks = list_blocks(cells)
    picks = rng.permutation(len(blocks.numbers))[:KEPT_PER_CLOUD]
    keys = to_keys(blocks.corners().T[picks])
    picks, keys = picks[np.argsort(keys)], np.sort(keys)

    homes, within = np.divmod(voxels, side)
    truth = np.zeros((len(keys) + 1, side**3), np.uint8)  # the last row takes the voxels of all other blocks
    truth[rows_of(keys, to_keys(homes)), within @ [1, side, side**2]] = 1
    network.record(blocks.bundles, blocks.numbers[picks], truth)
    return KEPT_PER_CLOUD


def _cells_recipe(start: str) -> NetworkRecipe:
    """Goes on from the occupancy network in the file `start`."""
    (recipe,) = recipes.FILES[start]
    learning = CELL_LEARNING.numbers()
    return replace(recipe, run=_run_cells, learning=learning, rounds=CELL_ROUNDS, rate=recipe.rate / 2, start=start)


def _run_cells(network: RecordingOccupancy, tensors: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    """The cells are those that the encoder chooses with the weights so far."""
    side = round(2 ** rng.uniform(1, np.log2(MAX_WIDE_CELL)))
    bits, (_, cells) = Bits(), _view(cloud, rng, side, Occupancy(DEFAULT_PRESET).with_still(Weights(b"", tensors)))
    network.code(bits, cells, len(cells))
    return len(bits.finish()) + 100


def _view(cloud: Cloud, rng: np.random.Generator, side: int, occupancy: Occupancy) -> tuple[np.ndarray, np.ndarray]:
    """Some of a cloud's voxels, turned, mirrored and shifted at random, and the cells that the encoder chooses."""
    count = VOXELS_A_VIEW * side**2
    start = rng.integers(max(len(cloud[0]) - count, 0) + 1)
    voxels = to_cells(cloud[0][start : start + count])[:, rng.permutation(3)] * rng.choice([-1, 1], 3).astype(np.int32)
    voxels -= [axis.min() for axis in voxels.T] - rng.integers(8 * side, size=3)
    places = np.ascontiguousarray((voxels + 0.5) / side)
    return voxels, choose_cells(occupancy, places, side).keys


FILES = {
    "filling-fast": [*_recipes((64, 32), (96, 64), rounds=30), _cells_recipe("geometry-fast")],
    "filling-default": [*_recipes((128, 64), (192, 160), rounds=80), _cells_recipe("geometry-default")],
    "filling-best": [*_recipes((192, 128, 128), (256, 192, 192), rounds=50), _cells_recipe("geometry-default")],
}
