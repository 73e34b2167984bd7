"""Lanes: parts of one tile whose finest levels are coded side by side.

Those levels take nearly all the time. The coarser ones are shared, so a cut between lanes leaves no seam, and each lane
starts with what the network has learnt from them.
"""

from functools import partial

import numpy as np

from pcacodec.colour.multiscale.lossy import LossyCoder
from pcacodec.colour.multiscale.payload import code_levels
from pcacodec.colour.multiscale.search.quantiser import LossyEncoder
from pcacodec.colour.multiscale.tree import ColourTree
from pcacodec.core.bits import Bits
from pcacodec.motion.learning import Learnt
from pcacodec.system.workers import in_background

LANES = 2
LEAST_POINTS = 300_000  # with fewer, a lane costs about 1% and saves little time


def code_lanes(
    tree: ColourTree,
    learnt: Learnt,
    lanes: list[Bits],
    step: float,
    yuv: np.ndarray | None,
    level: int,
    spare_thread: bool,
) -> np.ndarray:
    """Codes the levels below a fork, down to an octree level, and returns the colours. An encoder gives `yuv`."""

    def code_lane(bits: Bits, first_node: int, end_node: int) -> np.ndarray:
        points, part = tree.part(first_node, end_node)
        if yuv is None:
            coder = LossyCoder(learnt.tensors)
        else:
            coder = LossyEncoder(learnt.tensors)
            coder.aim_at(yuv[points])
        learnt.resume(coder)
        coder.start(bits, step)
        for _ in code_levels(coder, part, level, None):
            pass
        return part.child_means()

    tree.descend()
    middle = 1 + tree.size // LANES
    second = in_background(partial(code_lane, lanes[1], middle, 1 + tree.size), spare_thread)
    return np.concatenate([code_lane(lanes[0], 1, middle), second()])
