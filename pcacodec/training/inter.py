"""The networks for predicted frames. Each starts from the one for still frames, and is trained on clips."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pcacodec.colour.multiscale import reference as colour_reference
from pcacodec.colour.multiscale.frame import Frame
from pcacodec.colour.multiscale.lossless import EXACT_STEP
from pcacodec.colour.multiscale.payload import as_predicted, code_lossless, step_at
from pcacodec.colour.multiscale.search.quantiser import LossyEncoder
from pcacodec.colour.yuv import to_yuv
from pcacodec.core.bits import Bits
from pcacodec.core.morton import to_cells
from pcacodec.core.weights import load_weights
from pcacodec.geometry.filling.cells import choose_cells
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.occupancy import reference as occupancy_reference
from pcacodec.motion.history import History
from pcacodec.motion.learning import InterWeights, Learnt
from pcacodec.motion.pyramid import Pyramid
from pcacodec.training.clips import frames_of
from pcacodec.training.synthesis import recolour
from pcacodec.training.trainer import Cloud, NetworkRecipe, Tensors

COARSE_SHARE = 0.25  # of the runs of geometry, which code the cells that `visual` would fill
CELL_WIDTHS = (2, 4)


def inter_recipe(still: NetworkRecipe, file: str) -> NetworkRecipe:
    """Turns a recipe for still frames into one that starts from their weights, in `file`, and sees a reference."""
    if still.name == "occupancy":
        return _widened(replace(still, run=_run_occupancy), file, occupancy_reference.INPUTS)
    run = partial(_run_lossy if still.name == "split" else _run_lossless, file)
    return _widened(replace(still, run=run), file, colour_reference.INPUTS)


def _widened(still: NetworkRecipe, file: str, more_inputs: int) -> NetworkRecipe:
    sizes = (still.sizes[0] + more_inputs, *still.sizes[1:])
    return replace(still, sizes=sizes, rate=still.rate / 2, start=file)


class _Unlearnt(InterWeights):
    """Stands in for the file that is being made. The recording network has the weights."""

    def code(self, bits: Bits, learnt: Learnt) -> Learnt:
        return learnt


# Each run returns about the bytes of its predicted frames, as those in recipes.py do.


def _run_lossy(file: str, network: Any, _: Tensors, clip: Cloud, rng: np.random.Generator) -> float:
    still, history, size = Learnt.nothing("split", load_weights(file)), History(), 0
    rate = rng.uniform(2, 6.5) if rng.random() < 0.93 else rng.uniform(6.5, 9)
    for number, (keys, rgb) in enumerate(frames_of((clip[0], recolour(rng, clip[1])))):
        step = step_at(rate + (rng.uniform(0, 1.5) if number == 0 else rng.uniform(-0.3, 0.3)))
        bits, yuv = Bits(), to_yuv(rgb)
        frame = _open_frame(bits, still, keys, step, history, yuv)
        coder = LossyEncoder(still.tensors) if frame.reference is None else network
        frame.keep(coder, coder.encode(bits, keys, step, yuv, frame.reference).child_means())
        history, size = history.next(), size + (len(bits.finish()) if coder is network else 0)
    return (size + 100) ** 0.85


def _run_lossless(file: str, network: Any, _: Tensors, clip: Cloud, rng: np.random.Generator) -> float:
    frames, still, history, bits = frames_of(clip), Learnt.nothing("exact", load_weights(file)), History(), Bits()
    first = rng.integers(max(len(frames) - 1, 1))
    for keys, rgb in frames[first : first + 2]:
        values = rgb.astype(np.int32)
        frame = _open_frame(bits, still, keys, EXACT_STEP, history, as_predicted(values))
        if frame.reference is not None:
            code_lossless(network, bits, keys, values, reference=frame.reference)
        frame.keep(network, as_predicted(values))
        history = history.next()
    return len(bits.finish()) + 1000


def _run_occupancy(network: Any, _: Tensors, clip: Cloud, rng: np.random.Generator) -> float:
    frames, bits = frames_of(clip), Bits()
    first = rng.integers(max(len(frames) - 1, 1))
    pair = [keys for keys, _ in frames[first : first + 2]]
    if rng.random() < COARSE_SHARE:
        width = rng.uniform(*CELL_WIDTHS)
        pair = [choose_cells(Occupancy("fast"), (to_cells(keys) + 0.5) / width, width).keys for keys in pair]
    before, keys = pair[0], pair[-1]
    network.code(bits, keys, len(keys), occupancy_reference.Reference(Pyramid(before)))
    return len(bits.finish()) + 300


def _open_frame(bits: Bits, still: Learnt, keys: np.ndarray, step: float, history: History, truth: np.ndarray) -> Frame:
    frame = Frame(still, keys, step, history)
    frame.code_motion(bits, _Unlearnt("", None), truth)
    return frame
