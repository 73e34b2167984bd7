"""What a coded column leaves behind, to guide the columns after it."""

from typing import NamedTuple

import numpy as np

BY_NOTHING, BY_PREVIOUS, BY_REGRESSION = PREDICTORS = range(3)


class Trace(NamedTuple):
    """Both arrays start with two zeros, which stand for the rows before the first."""

    symbols: np.ndarray  # uint8: each row's prediction error, roughly
    changes: np.ndarray  # float32: each row's difference from the row before

    @classmethod
    def blank(cls, count: int) -> "Trace":
        return cls(np.zeros(count + 2, np.uint8), np.zeros(count + 2, np.float32))

    def take(self, rows: np.ndarray) -> "Trace":
        padded = np.r_[0, 1, rows + 2]
        return Trace(self.symbols[padded], self.changes[padded])
