"""A resumable training run: its clouds and checkpoints stay in the output folder."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcacodec.cloud import PointCloud
from pcacodec.core.morton import to_cells
from pcacodec.core.weights import Weights, load_weights
from pcacodec.system.output import atomic_output
from pcacodec.training import filling, recipes
from pcacodec.training.clips import frames_of
from pcacodec.training.synthesis import Corpus
from pcacodec.training.trainer import Cloud, NetworkRecipe, Tensors, Trainer, first_state
from pcacodec.training.weights import save_weights

FILES = recipes.FILES | filling.FILES
VOXELS_PER_CLOUD = 50_000
MOST_VALIDATION_CLOUDS, CLOUDS_A_VALIDATION_CLOUD = 16, 20
TUNING_ROUNDS_SHARE, TUNING_RATE_SHARE = 1 / 8, 1 / 8  # of a training from random weights
Progress = Callable[[float, float], None]
Draw = Callable[[Corpus, np.random.Generator], Cloud]


def checkpoint_of(folder: Path, name: str, network: str, seed: int) -> Path:
    return folder / f"{name}.{network}.{seed}.checkpoint"


def draw_cloud(corpus: Corpus, rng: np.random.Generator) -> Cloud:
    return corpus.draw(rng, VOXELS_PER_CLOUD)


def draw_clouds(corpus: Corpus, draw: Draw, count: int, seed: int, folder: Path, progress: Progress) -> list[Cloud]:
    # Clouds that were drawn for their shape may be black, so a colour model must not find them.
    name = draw.__name__.removeprefix("draw_") + ("s" if corpus.needs_colour else "-shapes")
    cache = checkpoint_of(folder, name, f"{count}.{corpus.fingerprint}", seed)
    if cache.exists():
        arrays = list(np.load(cache).values())
        return list(zip(arrays[::2], arrays[1::2], strict=True))
    rng, clouds = np.random.default_rng(seed), list[Cloud]()
    while len(clouds) < count:
        clouds.append(draw(corpus, rng))
        progress(len(clouds), count)
    _save(cache, [array for cloud in clouds for array in cloud])
    return clouds


def draw_for_validation(corpus: Corpus, draw: Draw, training_clouds: int) -> list[list[PointCloud]]:
    """The frames of each of a few clouds or clips. They are the same for every seed, so that runs can be compared."""
    rng, count = np.random.default_rng(0), min(training_clouds // CLOUDS_A_VALIDATION_CLOUD + 1, MOST_VALIDATION_CLOUDS)
    return [[_as_point_cloud(*frame) for frame in frames_of(draw(corpus, rng))] for _ in range(count)]


def train_file(
    name: str,
    clouds: list[Cloud],
    folder: Path,
    seed: int,
    rounds: int | None,
    progress: Progress,
    origin: Weights | None = None,
) -> None:
    """Writes NAME.safetensors, going on from any checkpoints. With an `origin` it fine-tunes those weights."""
    networks = [recipe if origin is None else _for_tuning(recipe) for recipe in FILES[name]]
    networks = [replace(recipe, rounds=rounds or recipe.rounds) for recipe in networks]
    tensors: Tensors = {}
    for index, recipe in enumerate(networks):
        run = recipe.name if origin is None else f"{recipe.name}-from-{origin.digest.hex()}"
        checkpoint = checkpoint_of(folder, name, run, seed)
        if checkpoint.exists():
            state: list[np.ndarray] | None = list(np.load(checkpoint).values())
        else:
            state = None if origin is None else first_state(recipe, origin)
        trainer = Trainer(recipe, seed, state, _start_of(recipe, folder))
        for done in trainer.train(tensors, clouds):
            _save(checkpoint, trainer.state())
            progress(sum(each.rounds for each in networks[:index]) + done, sum(each.rounds for each in networks))
        tensors |= trainer.tensors()
    save_weights(name, folder, tensors)


def weights_in(folder: Path, name: str) -> Weights:
    """The folder's own, or else the shipped ones."""
    return load_weights(name, folder if (folder / f"{name}.safetensors").exists() else None)


def _for_tuning(recipe: NetworkRecipe) -> NetworkRecipe:
    return replace(recipe, rounds=math.ceil(recipe.rounds * TUNING_ROUNDS_SHARE), rate=recipe.rate * TUNING_RATE_SHARE)


def _as_point_cloud(keys: np.ndarray, rgb: np.ndarray) -> PointCloud:
    return PointCloud.from_arrays(to_cells(keys).astype(np.float32), rgb if len(rgb) else None)


def _start_of(recipe: NetworkRecipe, folder: Path) -> Weights | None:
    return None if recipe.start is None else weights_in(folder, recipe.start)


def _save(path: Path, arrays: list[np.ndarray]) -> None:
    with atomic_output(path) as file:
        np.savez(file, *arrays)
