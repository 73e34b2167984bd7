"""The lossy and the lossless colour model, as the pipeline calls them for one tile."""

from copy import copy
from pathlib import Path

import numpy as np

from pcacodec.colour.multiscale.frame import Frame
from pcacodec.colour.multiscale.lanes import LANES, LEAST_POINTS, code_lanes
from pcacodec.colour.multiscale.lossless import EXACT_STEP, LosslessCoder
from pcacodec.colour.multiscale.lossy import LossyCoder
from pcacodec.colour.multiscale.payload import (
    GREEN_FIRST,
    as_predicted,
    code_lossless,
    code_lossy,
    code_strengths,
    is_fork,
    step_at,
)
from pcacodec.colour.multiscale.post_filter import PostFilter, has_post_filter
from pcacodec.colour.multiscale.search.quantiser import LossyEncoder
from pcacodec.colour.multiscale.search.strengths import best_strengths
from pcacodec.colour.multiscale.search.trials import colours_to_aim_at
from pcacodec.colour.multiscale.tree import ColourTree
from pcacodec.colour.yuv import to_rgb, to_yuv
from pcacodec.core.bits import Bits
from pcacodec.core.weights import load_weights
from pcacodec.errors import StreamError
from pcacodec.motion.history import History
from pcacodec.motion.learning import InterWeights, Learnt
from pcacodec.stream.wire import check

MAX_BITS_PER_POINT = 256


class Multiscale:
    """Codes (n, 3) float32 colours on a scale of 0 to 255, to a rate. In a sequence it also takes a history."""

    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights(f"multiscale-{preset}", weights_folder, digest)
        self.digest, self._tensors = self.weights.digest, self.weights.tensors
        self._still = Learnt.nothing("split", self.weights)
        self._inter = InterWeights(f"multiscale-inter-{preset}", weights_folder)
        self._may_fork = self._spare_thread = False

    def in_lanes(self, spare_thread: bool) -> "Multiscale":
        """One that divides large stills, so that two threads can share them. A post-filter needs the whole tree."""
        model = copy(self)
        model._may_fork, model._spare_thread = not has_post_filter(self._tensors), spare_thread
        return model

    def encode(
        self, keys: np.ndarray, rgb: np.ndarray, rate: float, history: History | None = None
    ) -> tuple[list[bytes], np.ndarray]:
        """The payload, and the colours that it decodes to."""
        bits, step, yuv = Bits(), step_at(rate), to_yuv(rgb)
        frame = Frame(self._still, keys, step, history)
        frame.code_motion(bits, self._inter, yuv)
        aim = colours_to_aim_at(frame.learnt.tensors, keys, step, yuv, frame.reference)
        coder, forks = frame.open(LossyEncoder), self._may_fork and history is None and len(keys) >= LEAST_POINTS
        tree = coder.encode(bits, keys, step, aim, frame.reference, forks)
        if forks and is_fork(tree):
            lanes = [bits, Bits()]
            decoded = code_lanes(tree, self._still.after(coder), lanes, step, aim, 0, self._spare_thread)
        else:
            lanes, decoded = [bits], self._finish(bits, frame, tree, step, yuv)
        frame.keep(coder, decoded)
        return [lane.finish() for lane in lanes], to_rgb(decoded)

    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float, history: History | None = None) -> np.ndarray:
        lanes, step = self._readers(streams, keys, history), step_at(rate)
        frame, forks = Frame(self._still, keys, step, history), len(lanes) > 1
        frame.code_motion(lanes[0], self._inter)
        coder = frame.open(LossyCoder)
        tree = code_lossy(coder, lanes[0], keys, step, reference=frame.reference, forks=forks)
        if forks:
            check(is_fork(tree), "a tile's colour has lanes, and no level for them")
            decoded = code_lanes(tree, self._still.after(coder), lanes, step, None, 0, self._spare_thread)
        else:
            decoded = self._finish(lanes[0], frame, tree, step)
        for lane in lanes:
            lane.finish()
        frame.keep(coder, decoded)
        return to_rgb(decoded)

    def preview(self, keys: np.ndarray, streams: list[bytes], rate: float, level: int) -> np.ndarray:
        """The mean colour of each distinct `keys >> 3 * level`."""
        lanes, step, coder = self._readers(streams, keys, None), step_at(rate), LossyCoder(self._tensors)
        tree = code_lossy(coder, lanes[0], keys, step, level=level, forks=len(lanes) > 1)
        if len(lanes) > 1 and is_fork(tree) and tree.bit > 3 * level:
            return to_rgb(code_lanes(tree, self._still.after(coder), lanes, step, None, level, self._spare_thread))
        # The root's split is always decoded, even if it lies within one cell of the preview.
        return to_rgb(tree.child_means() if tree.bit >= 3 * level else tree.root_mean())

    def _readers(self, streams: list[bytes], keys: np.ndarray, history: History | None) -> list[Bits]:
        has_lanes = self._may_fork and history is None and len(streams) == LANES
        return [_reader([stream], keys) for stream in streams] if has_lanes else [_reader(streams, keys)]

    def _finish(
        self, bits: Bits, frame: Frame, tree: ColourTree, step: float, true_yuv: np.ndarray | None = None
    ) -> np.ndarray:
        """The points' YUV colours. If the tree has reached the points, any post-filter runs."""
        if frame.reference is not None and not tree.is_complete():
            return frame.reference.fill_in(tree)
        yuv = tree.child_means()
        if has_post_filter(self._tensors):
            moves = PostFilter(self._tensors).moves(tree, yuv, step)
            moves *= code_strengths(bits, None if true_yuv is None else best_strengths(yuv, moves, true_yuv))
            yuv += moves
        return yuv


class Lossless:
    """Codes (n, 3) int32 values in 0..65535 exactly."""

    def __init__(self, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights("lossless", weights_folder, digest)
        self.digest, self._tensors = self.weights.digest, self.weights.tensors
        self._still = Learnt.nothing("exact", self.weights)
        self._inter = InterWeights("lossless-inter", weights_folder)

    def encode(self, keys: np.ndarray, values: np.ndarray, history: History | None = None) -> list[bytes]:
        bits = Bits()
        self._code(bits, keys, history, values)
        return [bits.finish()]

    def decode(self, keys: np.ndarray, streams: list[bytes], history: History | None = None) -> np.ndarray:
        bits = _reader(streams, keys)
        values = self._code(bits, keys, history)
        bits.finish()
        return values

    def preview(self, keys: np.ndarray, streams: list[bytes], level: int) -> np.ndarray:
        """The mean value of each distinct `keys >> 3 * level`."""
        sums = code_lossless(LosslessCoder(self._tensors), _reader(streams, keys), keys, level=level)
        borders = np.flatnonzero(np.diff(keys >> 3 * level, prepend=-1, append=-1))
        means = np.diff(sums[borders], axis=0) / np.diff(borders)[:, None]
        return np.rint(means).astype(np.int32).take(GREEN_FIRST, 1)

    def _code(
        self, bits: Bits, keys: np.ndarray, history: History | None, values: np.ndarray | None = None
    ) -> np.ndarray:
        frame = Frame(self._still, keys, EXACT_STEP, history)
        frame.code_motion(bits, self._inter, None if history is None or values is None else as_predicted(values))
        coder = frame.open(LosslessCoder)
        sums = code_lossless(coder, bits, keys, values, reference=frame.reference)
        if values is None:
            values = np.diff(sums, axis=0).astype(np.int32).take(GREEN_FIRST, 1)
        if history is not None:
            frame.keep(coder, as_predicted(values))
        return values


def _reader(streams: list[bytes], keys: np.ndarray) -> Bits:
    if len(streams) != 1:
        raise StreamError("the stream is damaged: a tile's colour is missing")
    return Bits(streams[0], MAX_BITS_PER_POINT * len(keys))
