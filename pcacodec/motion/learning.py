"""How a network goes on learning from frame to frame. Still frames and predicted ones have weights of their own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.core.weights import Weights, load_weights
from pcacodec.errors import WeightsError

DIGEST_BYTES = 4
LARGEST_WEIGHT = 2**15 - 1


class Learnt(NamedTuple):
    """A network's weights, as the frames so far have left them."""

    network: str  # its name among the tensors
    tensors: Mapping[str, np.ndarray]
    updates: float = 0
    still: Weights | None = None  # the file that they started from, if that is the one for still frames

    @classmethod
    def nothing(cls, network: str, still: Weights) -> "Learnt":
        return cls(network, still.tensors, 0, still)

    def resume(self, coder: Any) -> None:
        """Lets a Network that was made from `tensors` learn at the pace that the last one had slowed to."""
        coder.updates = self.updates

    def after(self, coder: Any) -> "Learnt":
        layers = {f"{self.network}.{k}": matrix for k, matrix in enumerate(coder.weights)}
        return self._replace(tensors={**self.tensors, **layers}, updates=coder.updates)


class InterWeights(NamedTuple):
    """The file of a coder's weights for predicted frames. It is read only if there is such a frame."""

    name: str
    folder: Path | None

    def code(self, bits: Bits, learnt: Learnt) -> Learnt:
        """The weights for a predicted frame. After a still one, the payload names the file that they start from."""
        if learnt.still is None:
            return learnt
        own = load_weights(self.name, self.folder).digest if bits.encoding else bytes(DIGEST_BYTES)
        digest = bits.code_plain(int.from_bytes(own, "big"), 8 * DIGEST_BYTES).to_bytes(DIGEST_BYTES, "big")
        return _hand_over(learnt, learnt.still, load_weights(self.name, self.folder, digest).tensors)


def check_weights(sees_reference: bool, reference: object | None) -> None:
    """A kernel reads the reference if its weights have inputs for one, so the two must go together."""
    if sees_reference != (reference is not None):
        raise WeightsError("the weights for still frames and those for predicted frames are mixed up")


def _hand_over(learnt: Learnt, still: Weights, inter: Mapping[str, np.ndarray]) -> Learnt:
    """Weights that were trained from the still ones keep their hidden units, and so can take what those have learnt."""
    if inter[f"{learnt.network}.start"].tobytes() != still.digest:
        return Learnt(learnt.network, inter)
    layers = {}
    for name in (name for name in still.tensors if name.removeprefix(f"{learnt.network}.").isdigit()):
        change, layer = learnt.tensors[name].astype(np.int32) - still.tensors[name], inter[name].astype(np.int32)
        if layer.shape[1:] != change.shape[1:] or len(layer) < len(change):
            raise WeightsError(f"the weights do not fit the {learnt.network} network")
        layer[: len(change) - 1] += change[:-1]
        layer[-1] += change[-1]  # the bias comes after the further inputs
        layers[name] = layer.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.int16)
    return Learnt(learnt.network, {**inter, **layers}, learnt.updates)
