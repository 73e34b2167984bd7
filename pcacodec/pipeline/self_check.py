"""A known-answer check that stops a miscompiled build from writing streams.

A build that fused multiplies with adds would decode its own streams, and so pass `verify`, while no other build could.
So before its first stream a process codes a tiny cloud, and compares the results with those of a correct build.

The format fixes these answers for good. They use weights that 0.1.0 released, which stay in `models/`, and no choice of
the encoder's: colour, where the encoder searches, is decoded from a stored payload.
"""

import zlib
from functools import cache

import numpy as np

from pcacodec.colour.registry import load_model
from pcacodec.columns.model import code_column
from pcacodec.columns.trace import BY_REGRESSION, Trace
from pcacodec.core.bits import Bits
from pcacodec.core.morton import to_keys
from pcacodec.errors import PcacodecError, StreamError
from pcacodec.geometry.occupancy import Occupancy

SIDE = 8  # of the cloud: a bumpy sheet of cells
GEOMETRY_WEIGHTS, COLOUR_WEIGHTS = bytes.fromhex("bc7c1421"), bytes.fromhex("c7ab7bdd")  # of the fast preset
COLOUR_RATE = 5
COLOUR_PAYLOAD = bytes.fromhex("dd53f5b5b7e697d281875bb42936f6e18315fb57a62a")

KNOWN_CHECKSUMS = {"geometry": 0xA44951F2, "colour": 0x9E313664, "column": 0x6A323BEB}


@cache
def check_build() -> None:
    x, y = np.indices((SIDE, SIDE)).reshape(2, -1)
    keys = np.sort(to_keys(np.stack([x, y, (x * x + 3 * y) // 11], axis=1)))
    results = {"geometry": _code_geometry(keys), "colour": _decode_colour(keys), "column": _code_column(keys)}
    wrong = [coder for coder, result in results.items() if zlib.crc32(result) != KNOWN_CHECKSUMS[coder]]
    if wrong:
        raise PcacodecError(
            f"this build of pcacodec miscalculates in its {' and '.join(wrong)} coding, so no other could read its "
            "streams: install it again, without compiler flags that change floating-point arithmetic"
        )


def _code_geometry(keys: np.ndarray) -> bytes:
    return Occupancy("fast", digest=GEOMETRY_WEIGHTS).encode(keys)


def _decode_colour(keys: np.ndarray) -> bytes:
    """The colours are not rounded, so a float that is off in its last bit shows."""
    model = load_model("multiscale", "fast", digest=COLOUR_WEIGHTS)
    try:
        colours = model.decode(keys, [COLOUR_PAYLOAD], COLOUR_RATE)
    except StreamError:
        return b""
    return colours.astype("<f4").tobytes()


def _code_column(keys: np.ndarray) -> bytes:
    """The numbers are so large that the last bits of the regression's doubles reach the residuals."""
    bits = Bits()
    code_column(bits, keys**2 * 3**25, BY_REGRESSION, 3, [Trace.blank(len(keys))] * 3)
    return bits.finish()
