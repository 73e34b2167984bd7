"""The default colour model: a closed-loop RAHT whose predictions and probabilities come from a small network."""

from pcacodec.core.cpu import build_folder

__path__.insert(0, build_folder(__file__))

from pcacodec.colour.multiscale.models import Lossless, Multiscale  # noqa: E402

__all__ = ["Lossless", "Multiscale"]
