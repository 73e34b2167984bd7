"""The integer tables of the binary coder. The format fixes them: see docs/format/entropy-coder.md.

They are made from doubles by single additions, multiplications and divisions in a fixed order, which round alike on
every machine. `exp` and `np.sum` do not.

A logit is the log-odds of a one, in 1/256 nat. A chance is a probability in 1/65536. A table of `starts` lists where
each symbol's share of the ANS coder's 2**24 slots begins, and ends with 2**24.
"""

import numpy as np

ODDS_A_LOGIT = 1.0039138893383475  # exp(1 / 256)
# ans.pxd and bits.pxd give these four to the C compiler.
SLOTS = 1 << 24
MAX_LOGIT = 3072
LOGITS_A_LEVEL = 64
MAX_COUNT_LENGTH = 23  # bits in a queue's count of blocks


def _starts(weights: np.ndarray) -> np.ndarray:
    """Each symbol of the last axis gets one slot, and the other slots are shared in proportion to the weights."""
    symbols = weights.shape[-1]
    sums = np.cumsum(weights, axis=-1)
    slots_a_weight = (SLOTS - symbols) / sums[..., -1:]
    starts = np.zeros((*weights.shape[:-1], symbols + 1), np.uint32)
    starts[..., 1:-1] = np.floor(sums[..., :-1] * slots_a_weight) + np.arange(1, symbols)
    starts[..., -1] = SLOTS
    return starts


def _group_weights(flags: int) -> np.ndarray:
    """For each level, the probability of each group of so many surprise flags. The first flag is the lowest bit."""
    surprise = _SURPRISE[::LOGITS_A_LEVEL, None]
    weights = np.ones_like(surprise)
    for _ in range(flags):
        weights = np.concatenate([weights * (1 - surprise), weights * surprise], axis=1)
    return weights


# By the size of a logit, the probability of the less likely bit.
_SURPRISE = 1 / (1 + np.cumprod(np.concatenate([[1.0], np.full(MAX_LOGIT, ODDS_A_LOGIT)])))

# The chance of each logit from -MAX_LOGIT to MAX_LOGIT, and the logit of the middle one of each 16 chances.
CHANCES = np.rint(65536 * np.concatenate([_SURPRISE[:0:-1], 1 - _SURPRISE])).astype(np.int32)
LOGITS = np.searchsorted(CHANCES, np.arange(8, 65536, 16)).astype(np.int32) - MAX_LOGIT

SINGLE_STARTS = _starts(_group_weights(1))
OCTET_STARTS = _starts(_group_weights(8))
# For the change in bit length from one level's count of blocks to the next one's.
GROWTH_STARTS = _starts(1 / (1 + 5 * np.abs(np.arange(-MAX_COUNT_LENGTH, MAX_COUNT_LENGTH + 1)) ** 3))
