"""A known-answer check that stops a miscompiled build from writing streams.

A build that fused multiplies with adds would decode its own streams, and so pass `verify`, while no other build could.
So before its first tile a process codes a tiny cloud, and compares the results with those of a correct build.

The format fixes these answers for good. They use weights that 0.1.0 released, which stay in `models/`, and no choice of
the encoder's: lossy colour, where the encoder searches, is decoded from a stored payload.

A float that is off in its last bit seldom changes a network's inputs. The colours here were picked, among random ones,
because they do show it in builds with fused or reordered arithmetic.
"""

import zlib
from functools import cache

import numpy as np

from pcacodec.colour.multiscale import Lossless, Multiscale
from pcacodec.columns.model import code_column
from pcacodec.columns.trace import BY_REGRESSION, Trace
from pcacodec.core.bits import Bits
from pcacodec.core.morton import to_keys
from pcacodec.errors import PcacodecError, StreamError

SIDE = 16  # of the cloud, which is a curved sheet of cells
LOSSY_WEIGHTS, LOSSLESS_WEIGHTS = bytes.fromhex("c7ab7bdd"), bytes.fromhex("2c58631d")
LOSSY_RATE = 5
LOSSY_PAYLOAD = bytes.fromhex(
    "aa32ecbb1f52b373ffb34c3715981e3b3b4461bb60a30ab2dbd6109b5ba6329d4df545667b74f3ea92869ec54cf4fccc2b1a1e48"
)
KNOWN_CHECKSUMS = {"lossy colour": 0x153DD6EC, "lossless colour": 0x40D38215, "columns": 0x11CFA366}


@cache
def check_build() -> None:
    x, y = np.indices((SIDE, SIDE)).reshape(2, -1)
    keys = np.sort(to_keys(np.stack([x, y, (x * x + 3 * y) // 23], axis=1)))
    results = {"lossy colour": _lossy(keys), "lossless colour": _lossless(keys), "columns": _column(keys)}
    wrong = [coder for coder, result in results.items() if zlib.crc32(result) != KNOWN_CHECKSUMS[coder]]
    if wrong:
        raise PcacodecError(
            f"this build of pcacodec miscalculates ({', '.join(wrong)}), so no other could read its streams: "
            "install it again, without compiler flags that change floating-point arithmetic"
        )


def _lossy(keys: np.ndarray) -> bytes:
    """The decoded colours, unrounded."""
    try:
        colours = Multiscale("fast", digest=LOSSY_WEIGHTS).decode(keys, [LOSSY_PAYLOAD], LOSSY_RATE)
    except StreamError:
        return b""
    return colours.astype("<f4").tobytes()


def _lossless(keys: np.ndarray) -> bytes:
    colours = keys[:, None] ** 2 * [9, 10, 11] % 2**16
    return b"".join(Lossless(digest=LOSSLESS_WEIGHTS).encode(keys, colours.astype(np.int32)))


def _column(keys: np.ndarray) -> bytes:
    """The numbers are so large that the last bits of the regression's doubles reach the residuals."""
    bits, numbers = Bits(), keys[:64] ** 2 * 3**27
    code_column(bits, numbers, BY_REGRESSION, depth=3, guides=[Trace.blank(len(numbers))] * 3)
    return bits.finish()
