"""A tile's colour as a frame of a sequence: whether it is predicted, its motion, and what it leaves for the next."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from pcacodec.colour.multiscale.predictor import Predictor
from pcacodec.colour.multiscale.reference import Reference
from pcacodec.core.bits import Bits
from pcacodec.motion.history import History, Past
from pcacodec.motion.learning import InterWeights, Learnt

Coder = TypeVar("Coder", bound=Predictor)

LOWEST_COLOUR, HIGHEST_COLOUR = -256, 512  # of a reference, so that nothing grows without end along a damaged group
STEP_DRIFT = 0.25  # how far a coarser frame takes the reference's quality towards its own


class Frame:
    """Without a history it is a still, and does nothing."""

    def __init__(self, still: Learnt, keys: np.ndarray, step: float, history: History | None) -> None:
        self.learnt = still
        self.reference: Reference | None = None
        self._history, self._step = history, step
        self._pyramid = None if history is None else history.pyramid_of(keys)

    def code_motion(self, bits: Bits, weights: InterWeights, truth: np.ndarray | None = None) -> None:
        """Starts the payload. If the frame is predicted, sets `reference` and `learnt`. An encoder has the `truth`."""
        past = None if self._history is None else self._history.past()
        if past is None or self._pyramid is None:
            return
        from pcacodec.motion.compensation import code_moved_colours

        moved = code_moved_colours(bits, past, self._pyramid, truth, self._step)
        if moved is not None:
            self.learnt = weights.code(bits, past.learnt)
            self.reference = Reference(moved, self._step / past.step)
            self._step = min(self._step, past.step + STEP_DRIFT * (self._step - past.step))

    def open(self, coder_type: Callable[[Mapping], Coder]) -> Coder:
        coder = coder_type(self.learnt.tensors)
        self.learnt.resume(coder)
        return coder

    def keep(self, coder: Predictor, decoded: np.ndarray) -> None:
        """Leaves the decoded colours, and what the coder has learnt, for the next frame."""
        if self._history is not None and self._pyramid is not None:
            colours = decoded.clip(LOWEST_COLOUR, HIGHEST_COLOUR)
            self._history.after = Past(self._pyramid, self.learnt.after(coder), colours, self._step)
