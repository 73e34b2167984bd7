"""The recipes of `filling-PRESET`: a filling network for each size of cell."""

from functools import partial

import numpy as np

from pcacodec.colour import DEFAULT_PRESET
from pcacodec.core.morton import to_cells, to_keys
from pcacodec.geometry.filling import scorer
from pcacodec.geometry.filling.blocks import list_blocks
from pcacodec.geometry.filling.cells import choose_cells
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.stream.limits import MAX_CELL
from pcacodec.training.filling_recording import RecordingScorer
from pcacodec.training.trainer import KEPT_PER_CLOUD, Cloud, NetworkRecipe, Tensors

SIDES = range(2, MAX_CELL + 1)
VOXELS_A_VIEW = 10_000  # times the square of the side
SHARPNESS = {2: 0, 3: 4, 4: 7, 5: 8, 6: 9, 7: 10, 8: 10}  # by side, in 16ths


def scorer_recipe(side: int, widths: tuple[int, ...], rounds: int) -> NetworkRecipe:
    return NetworkRecipe(
        scorer.network_name(side),
        partial(RecordingScorer, side=side),
        partial(_run_scorer, side=side),
        sizes=(scorer.INPUTS, *widths, scorer.output_count(side)),
        settings=(SHARPNESS[side],),
        learning=(0,) * (len(widths) + 3),  # it never learns while it fills
        rounds=rounds,
        batch=512,
        rate=4e-3,
    )


def _run_scorer(network: RecordingScorer, _: Tensors, cloud: Cloud, rng: np.random.Generator, side: int) -> float:
    voxels, cells = _view(cloud, rng, side)
    blocks = list_blocks(cells)
    picks = rng.permutation(len(blocks.numbers))[:KEPT_PER_CLOUD]
    keys = to_keys(blocks.corners().T[picks])
    picks, keys = picks[np.argsort(keys)], np.sort(keys)

    homes, within = np.divmod(voxels, side)
    homes = to_keys(homes)
    rows = np.minimum(np.searchsorted(keys, homes), len(keys) - 1)
    is_picked = keys[rows] == homes
    truth = np.zeros((len(keys), side**3), np.uint8)
    truth[rows[is_picked], within[is_picked] @ [1, side, side**2]] = 1
    network.record(blocks.patches, blocks.numbers[picks], truth)
    return KEPT_PER_CLOUD


def _view(cloud: Cloud, rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of a cloud's voxels, turned, mirrored and shifted at random, and the cells that the encoder chooses."""
    count = VOXELS_A_VIEW * side**2
    start = rng.integers(max(len(cloud[0]) - count, 0) + 1)
    voxels = to_cells(cloud[0][start : start + count])[:, rng.permutation(3)] * rng.choice([-1, 1], 3).astype(np.int32)
    voxels -= [axis.min() for axis in voxels.T] - rng.integers(8 * side, size=3)
    places = np.ascontiguousarray((voxels + 0.5) / side)
    return voxels, choose_cells(Occupancy(DEFAULT_PRESET), places, side).keys
