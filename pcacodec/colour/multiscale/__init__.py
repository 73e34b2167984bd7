"""The default colour model: a closed-loop RAHT whose predictions and probabilities come from a small network."""

from pcacodec.core.cpu import prefer_wide_kernels

prefer_wide_kernels(__path__)

from pcacodec.colour.multiscale.models import Lossless, Multiscale  # noqa: E402

__all__ = ["Lossless", "Multiscale"]
