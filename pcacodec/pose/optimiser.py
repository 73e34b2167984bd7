"""Muon for the hidden matrices and AdamW for the rest, which learns from far fewer samples than AdamW alone."""

import torch
from torch import Tensor

from pcacodec.pose.network import Ffb6d

BACKBONE_SHARE = 0.3  # of the learning rate
WEIGHT_DECAY = 0.02


def _as_matrix(weight: Tensor) -> Tensor:
    """Muon takes only matrices. Of a channels-last kernel this is a view, so its steps reach the kernel."""
    return weight.movedim(1, -1).flatten(1)


class Optimiser:
    def __init__(self, network: Ffb6d) -> None:
        self.network = network
        self.matrices: list[tuple[Tensor, Tensor]] = []
        muon, adam = [], []
        for name, weight in network.named_parameters():
            share = BACKBONE_SHARE if name.startswith("image.resnet.") else 1
            if weight.ndim > 1 and min(weight.shape[:2]) >= 8:
                self.matrices.append((weight, _as_matrix(weight.detach())))
                muon.append({"params": [self.matrices[-1][1]], "share": share})
            else:
                adam.append({"params": [weight], "share": share})
        self.parts = [
            torch.optim.Muon(muon, weight_decay=WEIGHT_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(adam, weight_decay=0, betas=(0.9, 0.98), fused=True),
        ]

    def descend(self, loss: Tensor, rate: float) -> None:
        self.network.zero_grad()
        loss.backward()
        for weight, matrix in self.matrices:
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate * group["share"]
            part.step()

    def state_dict(self) -> list[dict]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
