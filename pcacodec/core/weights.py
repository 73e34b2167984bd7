"""Weights files, found by name and by the digest that a stream records."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np
import safetensors.numpy

from pcacodec.errors import WeightsError

SHIPPED = Path(import_module("pcacodec.models").__path__[0])


class _Tensors(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> np.ndarray:
        raise WeightsError(f"the weights are another model's: they have no {name}")


@dataclass(frozen=True)
class Weights:
    digest: bytes  # four bytes: the file's CRC-32
    tensors: dict[str, np.ndarray]


def load_weights(name: str, folder: Path | None = None, digest: bytes | None = None) -> Weights:
    """`NAME.safetensors` from `folder`, or else the shipped one. With a digest, whichever `NAME*` file has it."""
    if folder is not None and not any(Path(folder).glob("*.safetensors")):
        raise WeightsError(f"{folder} holds no weights (.safetensors files)")
    folders = [SHIPPED] if folder is None else [Path(folder), SHIPPED]
    patterns = [f"{name}.safetensors"]
    if digest is not None:
        patterns.append(f"{name}.*.safetensors")  # weights that newer ones have replaced
    for pattern in patterns:
        for path in (path for each in folders for path in sorted(each.glob(pattern))):
            weights = _read(path, path.stat().st_mtime_ns)
            if digest in (None, weights.digest):
                return weights
    wanted = name if digest is None else f"{name} ({digest.hex()})"
    raise WeightsError(f"the weights {wanted} are not installed: name their folder with `weights`")


def digests_in(folder: Path) -> set[bytes]:
    return {_read(path, path.stat().st_mtime_ns).digest for path in Path(folder).glob("*.safetensors")}


def read_settings(tensors: Mapping[str, np.ndarray], network: str, count: int) -> np.ndarray:
    """The tensor NETWORK.settings, which must hold at least `count` numbers."""
    settings = tensors[f"{network}.settings"]
    if settings.ndim != 1 or len(settings) < count or not np.isfinite(settings).all():
        raise WeightsError(f"the weights' settings do not fit the {network} network")
    return settings


@lru_cache(maxsize=16)
def _read(path: Path, _modified: int) -> Weights:
    """The time of modification is part of the cache's key, so that a retrained file is read again."""
    data = path.read_bytes()
    try:
        return Weights(zlib.crc32(data).to_bytes(4, "big"), _Tensors(safetensors.numpy.load(data)))
    except safetensors.SafetensorError as error:
        raise WeightsError(f"{path} is not a weights file: {error}") from error
