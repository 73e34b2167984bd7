"""A resumable training run: its clouds and checkpoints stay in the output folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcacodec.core.weights import Weights, load_weights
from pcacodec.system.output import atomic_output
from pcacodec.training import filling, recipes
from pcacodec.training.synthesis import Corpus
from pcacodec.training.trainer import Cloud, NetworkRecipe, Tensors, Trainer
from pcacodec.training.weights import save_weights

FILES = recipes.FILES | filling.FILES
VOXELS_PER_CLOUD = 50_000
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


def train_file(name: str, clouds: list[Cloud], folder: Path, seed: int, rounds: int | None, progress: Progress) -> None:
    """Writes NAME.safetensors, going on from any checkpoints."""
    networks = [replace(recipe, rounds=rounds or recipe.rounds) for recipe in FILES[name]]
    tensors: Tensors = {}
    for index, recipe in enumerate(networks):
        checkpoint = checkpoint_of(folder, name, recipe.name, seed)
        state = list(np.load(checkpoint).values()) if checkpoint.exists() else None
        trainer = Trainer(recipe, seed, state, _start_of(recipe, folder))
        for done in trainer.train(tensors, clouds):
            _save(checkpoint, trainer.state())
            progress(sum(each.rounds for each in networks[:index]) + done, sum(each.rounds for each in networks))
        tensors |= trainer.tensors()
    save_weights(name, folder, tensors)


def _start_of(recipe: NetworkRecipe, folder: Path) -> Weights | None:
    """The folder's own weights for still frames, or else the shipped ones."""
    if recipe.start is None:
        return None
    return load_weights(recipe.start, folder if (folder / f"{recipe.start}.safetensors").exists() else None)


def _save(path: Path, arrays: list[np.ndarray]) -> None:
    with atomic_output(path) as file:
        np.savez(file, *arrays)
