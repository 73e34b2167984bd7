"""Writes the weights files that pcacodec.core.weights reads."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from pcacodec.system.output import atomic_output


def save_weights(name: str, folder: Path, tensors: dict[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_output(folder / f"{name}.safetensors") as file:
        file.write(safetensors.numpy.save(tensors))
