"""Moves the colours of the frame before onto the present frame's points."""

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.motion.correction import code_correction
from pcacodec.motion.history import Past
from pcacodec.motion.pyramid import Colours, Pyramid
from pcacodec.motion.search.cuts import colours_continue
from pcacodec.motion.search.sliding import Slider
from pcacodec.motion.tracking import track


def code_moved_colours(
    bits: Bits, past: Past, now: Pyramid, truth: np.ndarray | None, step: float
) -> np.ndarray | None:
    """Codes whether the frame is predicted, and if so its motion. Then it returns the points' `Colours.sums_at`.

    An encoder gives the true colours, and the quantiser's step for them.
    """
    assert past.colours is not None
    before = Colours(past.pyramid, past.colours)
    if truth is None:
        if not bits.code(False, 0):
            return None
        field = track(past.pyramid, now)
        code_correction(bits, field)
    else:
        field = track(past.pyramid, now)
        if not bits.code(colours_continue(field, before, now.point_keys, truth), 0):
            return None
        code_correction(bits, field, Slider(field, before, Colours(now, truth), step).choose)
    return before.sums_at(field.origins(now.point_keys, 0))
