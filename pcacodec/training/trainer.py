"""Trains the integer networks: code clouds, record what the network saw, replay that in random order, repeat.

The gradients come from the coding kernels, through the rounded weights, so there is nothing to lose at export.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pcacodec.core.weights import Weights
from pcacodec.errors import InputError, WeightsError
from pcacodec.training.optimiser import Soap

Tensors = dict[str, np.ndarray]
Cloud = tuple[np.ndarray, np.ndarray]

CLOUDS_PER_ROUND = 16
KEPT_PER_CLOUD = 4000
KEPT_CLOUDS = 320
STEPS_PER_ROUND = 150
WARM_UP_STEPS = 75
WEIGHT_ONE = 8192
LARGEST_WEIGHT = 3.5  # short of the int16 limit of 4, which leaves room to adapt


@dataclass(frozen=True)
class NetworkRecipe:
    """How to make one network of a weights file."""

    name: str
    network: Callable[[Tensors], Any]  # a class of recording.py
    # Codes a cloud with the recording network. Returns the cost that the run is weighed against, so runs count alike.
    run: Callable[[Any, Tensors, Cloud, np.random.Generator], float]
    sizes: tuple[int, ...]  # inputs, hidden widths, outputs
    settings: tuple[float, ...]
    learning: tuple[float, ...]  # how it adapts while coding: see docs/format/network.md
    rounds: int
    batch: int = 2048  # records for each step of the optimiser
    rate: float = 5e-3  # the optimiser's learning rate
    decay: float = 0.07  # and its weight decay
    start: str | None = None  # the file whose network it starts from, such as that for still frames
    reference_settings: tuple[float, ...] = ()  # and those settings that only they have


class Trainer:
    """Trains one network, from random weights, from those of `start`, or from an earlier trainer's `state`."""

    def __init__(
        self, recipe: NetworkRecipe, seed: int, state: list[np.ndarray] | None = None, start: Weights | None = None
    ) -> None:
        self.start = start
        self.recipe, self.rounds_done = recipe, int(state[0]) if state else 0
        self.rng = np.random.default_rng([seed, self.rounds_done])
        fresh = _random_layers(recipe, self.rng) if start is None else _widened_layers(recipe, start.tensors)
        self.optimisers = [Soap(matrix.astype(np.float32)) for matrix in (state[1:] if state else fresh)]

    def state(self) -> list[np.ndarray]:
        """The optimisers' statistics and the records are left out: a resumed run soon gathers them again."""
        return [np.array(self.rounds_done), *(optimiser.matrix for optimiser in self.optimisers)]

    def tensors(self) -> Tensors:
        name = self.recipe.name
        result: Tensors = {f"{name}.settings": np.array(self.recipe.settings, np.float32)}
        result[f"{name}.learning"] = np.array(self.recipe.learning, np.float32)
        if self.start is not None:
            result[f"{name}.start"] = np.frombuffer(self.start.digest, np.uint8)
        if self.recipe.reference_settings:
            result[f"{name}.reference.settings"] = np.array(self.recipe.reference_settings, np.float32)
        for k, optimiser in enumerate(self.optimisers):
            result[f"{name}.{k}"] = np.rint(optimiser.matrix * WEIGHT_ONE).astype(np.int16)
        return result

    def train(self, others: Tensors, clouds: list[Cloud]) -> Iterator[int]:
        """Yields the rounds done after each. `others` are the finished networks of the same file."""
        pool, recipe = _Pool(), self.recipe
        while self.rounds_done < recipe.rounds:
            # Early records soon go stale, since they hold the choices of a poorer model.
            window = min(CLOUDS_PER_ROUND * (1 + self.rounds_done // 3), KEPT_CLOUDS)
            for _ in range(CLOUDS_PER_ROUND if pool.added else window):
                pool.add(self._collect(others, clouds[self.rng.integers(len(clouds))]))
            rows = pool.latest(window)
            if not len(rows):
                raise InputError(
                    "the training data gives the network nothing to learn from: it is too small or too plain"
                )
            for step in range(STEPS_PER_ROUND):
                # The rate warms up, holds, and then falls to zero.
                left = 1 - (self.rounds_done + step / STEPS_PER_ROUND) / recipe.rounds
                rate = recipe.rate * min((self.optimisers[0].steps + 1) / WARM_UP_STEPS, 1) * min(1.3 * left, 1)
                picks = rows[self.rng.integers(len(rows), size=recipe.batch)]
                network = recipe.network(self.tensors())
                directions = network.recorder.replay(network, pool.records, picks)
                for optimiser, direction in zip(self.optimisers, directions, strict=True):
                    optimiser.step(direction, rate, recipe.decay)
                    np.clip(optimiser.matrix, -LARGEST_WEIGHT, LARGEST_WEIGHT, out=optimiser.matrix)
            self.rounds_done += 1
            yield self.rounds_done

    def _collect(self, others: Tensors, cloud: Cloud) -> np.ndarray:
        """Codes a cloud with the weights so far, and returns a random few of its records, weighted to stand for all."""
        tensors = others | self.tensors()
        network = self.recipe.network(tensors)
        records = network.recorder.start(
            4 * len(cloud[0]) + 64
        )  # more than a cloud has nodes, unless it is very sparse
        cost = self.recipe.run(network, tensors, cloud, self.rng)
        kept = records[self.rng.permutation(network.recorder.count)[:KEPT_PER_CLOUD]]
        record_weights = kept.view(np.float32)[:, 0]
        record_weights *= network.recorder.count / max(len(kept), 1) / cost
        return kept


def first_state(recipe: NetworkRecipe, weights: Weights) -> list[np.ndarray]:
    """That of a trainer which starts from these weights."""
    layers = _layers_of(recipe, weights.tensors)
    if [layer.shape for layer in layers] != _shapes(recipe):
        raise WeightsError(f"the weights' {recipe.name} network has other sizes than the one that is trained")
    return [np.array(0), *layers]


def _layers_of(recipe: NetworkRecipe, tensors: Tensors) -> list[np.ndarray]:
    return [tensors[f"{recipe.name}.{k}"] / WEIGHT_ONE for k in range(len(recipe.sizes) - 1)]


def _shapes(recipe: NetworkRecipe) -> list[tuple[int, int]]:
    return [(rows + 1, width) for rows, width in pairwise(recipe.sizes)]


def _random_layers(recipe: NetworkRecipe, rng: np.random.Generator) -> list[np.ndarray]:
    """The last layer starts at zero, so that the first predictions are neutral."""
    scales = [0.08, *(np.sqrt(1.5 / width) for width in recipe.sizes[1:-2]), 0]
    return [scale * rng.normal(size=shape) for scale, shape in zip(scales, _shapes(recipe), strict=True)]


def _widened_layers(recipe: NetworkRecipe, tensors: Tensors) -> list[np.ndarray]:
    """A trained network, with weights of zero for the recipe's further inputs."""
    first, *later = _layers_of(recipe, tensors)
    weights, bias = first[:-1], first[-1:]
    return [np.vstack([weights, np.zeros((recipe.sizes[0] - len(weights), first.shape[1])), bias]), *later]


class _Pool:
    """The records of the last KEPT_CLOUDS runs."""

    def __init__(self) -> None:
        self.added, self.counts = 0, np.zeros(KEPT_CLOUDS, int)

    def add(self, records: np.ndarray) -> None:
        if not self.added:
            self.records = np.empty((KEPT_CLOUDS * KEPT_PER_CLOUD, records.shape[1]), np.uint8)
        slot = self.added % KEPT_CLOUDS
        self.records[slot * KEPT_PER_CLOUD :][: len(records)] = records
        self.counts[slot], self.added = len(records), self.added + 1

    def latest(self, runs: int) -> np.ndarray:
        slots = np.arange(max(self.added - runs, 0), self.added) % KEPT_CLOUDS
        return np.concatenate([slot * KEPT_PER_CLOUD + np.arange(self.counts[slot]) for slot in slots])
