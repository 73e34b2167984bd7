"""Trains the integer networks: code clouds, record what the network saw, replay that in random order, repeat.

The gradients come from the coding kernels, through the rounded weights, so there is nothing to lose at export.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcacodec.training.optimiser import Soap

Tensors = dict[str, np.ndarray]
Cloud = tuple[np.ndarray, np.ndarray]

CLOUDS_PER_ROUND = 16
KEPT_PER_CLOUD = 5000
KEPT_CLOUDS = 160
STEPS_PER_ROUND = 150
WEIGHT_ONE = 8192


@dataclass(frozen=True)
class Recipe:
    """How to make one network of a weights file."""

    name: str
    sizes: tuple[int, ...]  # inputs, hidden widths, outputs
    settings: tuple[float, ...]
    network: Callable[[Tensors], Any]
    # Codes a cloud with the recording network. Returns the cost that the run is weighed against, so runs count alike.
    run: Callable[[Any, Tensors, Cloud, np.random.Generator], float]
    learning: tuple[float, ...] = (0, 0, 0, 0, 0, 0)  # how it adapts while coding: see Network.load
    batch: int = 2048
    rate: float = 3e-3


class Trainer:
    """The state of one network's training. It pickles without its records, which a resumed run collects again."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self.rng, self.rounds_done = np.random.default_rng(seed), 0
        sizes = recipe.sizes
        scales = [0.08, *(np.sqrt(1.5 / width) for width in sizes[1:-2]), 0]
        self.optimisers = [
            Soap((scale * self.rng.normal(size=(rows + 1, width))).astype(np.float32))
            for scale, rows, width in zip(scales, sizes, sizes[1:], strict=False)
        ]

    def tensors(self, recipe: Recipe) -> Tensors:
        result = {f"{recipe.name}.settings": np.array(recipe.settings, np.float32)}
        result[f"{recipe.name}.learning"] = np.array(recipe.learning, np.float32)
        for k, optimiser in enumerate(self.optimisers):
            # Short of the int16 limit of 4, which leaves room to adapt.
            np.clip(optimiser.matrix, -3.5, 3.5, out=optimiser.matrix)
            result[f"{recipe.name}.{k}"] = np.rint(optimiser.matrix * WEIGHT_ONE).astype(np.int16)
        return result

    def train(self, recipe: Recipe, others: Tensors, clouds: list[Cloud], rounds: int) -> Iterator[None]:
        """Yields after each round. `others` are the finished networks of the same file."""
        pool = _Pool()
        while self.rounds_done < rounds:
            for _ in range(CLOUDS_PER_ROUND * (1 if pool.added else 1 + min(self.rounds_done, 5))):
                pool.add(self._collect(recipe, others, clouds[self.rng.integers(len(clouds))]))
            # Early records soon go stale, since they hold the choices of a poorer model.
            rows = pool.latest(CLOUDS_PER_ROUND * (1 + self.rounds_done // 3))
            for step in range(STEPS_PER_ROUND):
                done = self.rounds_done + step / STEPS_PER_ROUND
                rate = recipe.rate * min(2 * done + 0.02, 1) * min(1.3 * (1 - done / rounds), 1)
                picks = rows[self.rng.integers(len(rows), size=recipe.batch)]
                directions = recipe.network(self.tensors(recipe)).replay(pool.records, picks)
                for optimiser, direction in zip(self.optimisers, directions, strict=True):
                    optimiser.step(direction, rate, decay=0.02)
            self.rounds_done += 1
            yield

    def _collect(self, recipe: Recipe, others: Tensors, cloud: Cloud) -> np.ndarray:
        tensors = others | self.tensors(recipe)
        network = recipe.network(tensors)
        records = network.start_recording(4 * len(cloud[0]) + 64)
        cost = recipe.run(network, tensors, cloud, self.rng)
        kept = records[self.rng.permutation(network.recorded)[:KEPT_PER_CLOUD]]
        kept.view(np.float32)[:, 0] *= network.recorded / max(len(kept), 1) / cost
        return kept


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
        slots = np.arange(max(self.added - min(runs, KEPT_CLOUDS), 0), self.added) % KEPT_CLOUDS
        return np.concatenate([slot * KEPT_PER_CLOUD + np.arange(self.counts[slot]) for slot in slots])
