"""Grey stays grey. A model's errors would tint it, so a mask marks the grey points, which decode to their luma."""

import numpy as np

from pcacodec.colour.interface import Channels
from pcacodec.colour.yuv import BT709
from pcacodec.columns.lattice import distinct_values
from pcacodec.columns.table import TableReader, TableWriter

# Most pictures have points that are grey by chance, and marking those would only cost bytes.
LEAST_SHARE = 0.1
MOST_BORDERS = 0.2  # changes between grey and coloured along the tree, for each grey point
LEAST_SHADES = 16  # fewer are a picture's black shadows and white highlights
CLEARLY_COLOURED = 16  # levels between a colour's highest and lowest channel


def find(channels: Channels, levels: np.ndarray) -> np.ndarray | None:
    """The mask of grey points, if the tile is grey, or is a grey part and a coloured part."""
    red, green, blue = channels
    mask = (red == green) & (green == blue)
    count = np.count_nonzero(mask)
    if count == len(mask):
        return mask
    if count < LEAST_SHARE * len(mask) or np.count_nonzero(mask[1:] != mask[:-1]) > MOST_BORDERS * count:
        return None
    if len(distinct_values(green[mask])) < LEAST_SHADES:
        return None
    # Outliers have been smoothed over, and so have their neighbours' grey levels.
    saturations = np.ptp(levels[~mask], axis=1)
    faintly_coloured = (saturations > 0) & (saturations < CLEARLY_COLOURED)
    return mask if np.mean(faintly_coloured) < 0.5 else None


def restore(levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    red, green, blue = (levels * BT709[0].astype(np.float32)).T
    return np.where(mask[:, None], (red + green + blue)[:, None], levels)


def pack(mask: np.ndarray | None) -> bytes:
    if mask is None:
        return b""
    table = TableWriter(len(mask))
    table.numbers(mask.astype(np.int64))
    return table.finish()


def unpack(data: bytes, count: int) -> np.ndarray | None:
    if not data:
        return None
    table = TableReader(data, count, columns=1)
    mask = table.numbers() != 0
    table.finish()
    return mask
