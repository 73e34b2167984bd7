"""Training SparsePCAC. A run is seeded, and goes on from its checkpoint if it was stopped."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from pickle import UnpicklingError

import torch

from pcacodec.colour.sparsepcac import NAME
from pcacodec.colour.sparsepcac.network import Network, read_network
from pcacodec.core.weights import Weights
from pcacodec.errors import OptionError, WeightsError
from pcacodec.system.output import atomic_output
from pcacodec.training.sparsepcac_data import Batch, Batches
from pcacodec.training.sparsepcac_loss import cloud_losses
from pcacodec.training.sparsepcac_recipes import Recipe
from pcacodec.training.synthesis import Corpus
from pcacodec.training.weights import save_weights

CHECKPOINT = f"{NAME}.checkpoint"
SAVE_EVERY = 200
WARM_UP = 50


class Trainer:
    """With `frozen` weights, their encoder and decoder are kept as they are and only a new prior is trained."""

    def __init__(
        self,
        corpus: Corpus,
        recipe: Recipe,
        device: torch.device,
        prior: str = "joint",
        frozen: Weights | None = None,
        seed: int = 0,
        bfloat16: bool = False,
    ) -> None:
        self.recipe, self.device, self.seed, self.bfloat16 = recipe, device, seed, bfloat16
        self.settings = asdict(recipe) | {"prior": prior, "seed": seed, "transform": frozen and frozen.digest.hex()}
        self.batches = Batches(corpus, recipe, seed, device)
        self.frozen = frozen is not None
        self.step = 0
        torch.manual_seed(seed)
        self.network = Network(prior=prior)
        if frozen is not None:
            trained, _ = read_network(frozen)
            self.network.encoder = trained.encoder.requires_grad_(False)
            self.network.decoder = trained.decoder.requires_grad_(False)
        self.optimisers = _optimisers(self.network.to(device), recipe.muon)

    def run(self, folder: Path) -> Iterator[float]:
        """Trains to the end of the recipe, saving into `folder` as it goes. Yields each step's loss."""
        if (folder / CHECKPOINT).exists():
            self._resume(folder / CHECKPOINT)
        while self.step < self.recipe.steps:
            loss = self._take_step()
            self.step += 1
            if self.step % SAVE_EVERY == 0 or self.step == self.recipe.steps:
                self._save(folder)
            yield loss

    def _take_step(self) -> float:
        torch.manual_seed(self.seed << 32 | self.step)
        first, last = self.recipe.learning_rates
        rate = (first + (last - first) * self.step / self.recipe.steps) * min(1, (self.step + 1) / WARM_UP)
        batch = self.batches[self.step]
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
            losses = self._losses(batch)
        self.network.zero_grad()
        (losses / (losses.detach() + 0.05) ** self.recipe.balance).mean().backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1, foreach=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["boost"]
            optimiser.step()
        return losses.mean().item()

    def _losses(self, batch: Batch) -> torch.Tensor:
        corrected = self.frozen or self.step >= self.recipe.encoder_from * self.recipe.steps
        latents = self.network.encoder(batch.yuv, batch.geometry, corrected)
        # At full price from the start, the hyper latents die before their decoder has learned to use them.
        hyper_price = min(1, 0.05 + 2.5 * self.step / self.recipe.steps)
        return cloud_losses(self.network, batch, latents, self.recipe.noise, hyper_price)

    def _save(self, folder: Path) -> None:
        save_weights(NAME, folder, self.network.to_tensors())
        states = {"network": self.network.state_dict(), "optimisers": [each.state_dict() for each in self.optimisers]}
        with atomic_output(folder / CHECKPOINT) as file:
            torch.save(states | {"settings": self.settings, "step": self.step}, file)

    def _resume(self, path: Path) -> None:
        try:
            saved = torch.load(path, self.device, weights_only=True)
        except (RuntimeError, EOFError, UnpicklingError) as error:
            raise WeightsError(f"{path} is damaged: remove it to start again") from error
        if changed := [name for name, value in self.settings.items() if saved["settings"].get(name) != value]:
            raise OptionError(f"{path} is from a run with other settings ({', '.join(changed)}): name another folder")
        self.network.load_state_dict(saved["network"])
        for optimiser, state in zip(self.optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        self.step = saved["step"]


def _optimisers(network: Network, muon: bool) -> list[torch.optim.Optimizer]:
    """Adam, and if asked Muon for the large matrices. `boost` multiplies a group's learning rate."""
    rest = dict(network.named_parameters())
    # A histogram's logits have much farther to go than a weight.
    logits = [rest.pop(name) for name in list(rest) if name.endswith("logits")]
    large = [rest.pop(name) for name in list(rest) if muon and name.endswith("weight") and min(rest[name].shape) >= 16]
    groups = [{"params": list(rest.values()), "boost": 1}, {"params": logits, "boost": 30}]
    adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    if not muon:
        return [adam]
    return [adam, torch.optim.Muon([{"params": large, "boost": 4}], weight_decay=0, adjust_lr_fn="match_rms_adamw")]
