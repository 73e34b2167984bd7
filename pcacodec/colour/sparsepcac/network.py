"""All the trained parts together, to and from the tensors of a weights file."""

import numpy as np
import torch
from torch import nn

from pcacodec.colour.sparsepcac import PRIORS
from pcacodec.colour.sparsepcac.prior import Prior
from pcacodec.colour.sparsepcac.tables import Tables
from pcacodec.colour.sparsepcac.transform import Decoder, Encoder
from pcacodec.core.weights import Weights
from pcacodec.errors import WeightsError


class Network(nn.Module):
    """One backbone for all rates. The parameters named `rate_...` have a row for each."""

    def __init__(self, width: int = 128, prior: str = "joint") -> None:
        super().__init__()
        self.layout = np.array([width, PRIORS.index(prior)], np.int32)
        self.encoder = Encoder(width)
        self.decoder = Decoder(width)
        self.prior = Prior(width, prior)

    def to_tensors(self) -> dict[str, np.ndarray]:
        tensors = {name: value.cpu().half().numpy() for name, value in self.state_dict().items()}
        return tensors | {"layout": self.layout} | vars(Tables.of(self.prior))


def read_network(weights: Weights) -> tuple[Network, Tables]:
    tensors = dict(weights.tensors)
    if not all(np.isfinite(value).all() for value in tensors.values()):
        raise WeightsError(f"the weights {weights.digest.hex()} are damaged: some are not finite")
    try:
        width, prior = tensors.pop("layout")
        tables = Tables(tensors.pop("laplace"), tensors.pop("factorized"))
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
            network = Network(int(width), PRIORS[prior])
        network.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    except (LookupError, ValueError, RuntimeError) as error:
        raise WeightsError(f"the weights {weights.digest.hex()} are not those of a sparsepcac model") from error
    return network, tables
