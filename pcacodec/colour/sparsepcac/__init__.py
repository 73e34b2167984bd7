"""SparsePCAC (Wang and Ma, 2022): a sparse convolutional autoencoder with a hyperprior and a context model."""

from importlib.util import find_spec
from pathlib import Path

from pcacodec.colour import ColourModel
from pcacodec.core.weights import load_weights
from pcacodec.errors import MissingExtraError

NAME = "sparsepcac"
PRIORS = ("factorized", "hyper", "autoregressive", "joint")


def load(weights_folder: Path | None = None, digest: bytes | None = None, device: str | None = None) -> ColourModel:
    """The model with the shipped weights or a folder's, on the named torch device or else the best one there is."""
    if find_spec("torch") is None or find_spec("constriction") is None:
        raise MissingExtraError(NAME)
    weights = load_weights(NAME, weights_folder, digest)
    from pcacodec.colour.sparsepcac.convolution import convolution_device
    from pcacodec.colour.sparsepcac.model import SparsePCAC

    return SparsePCAC(weights, convolution_device(device))
