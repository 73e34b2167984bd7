"""The predictors of a column, and what a coded column leaves behind to guide the columns after it."""

from typing import NamedTuple

import numpy as np

BY_NOTHING, BY_PREVIOUS, BY_REGRESSION = PREDICTORS = range(3)
HISTORY = 2  # rows that the model looks back


class Trace(NamedTuple):
    """Both arrays start with HISTORY zeros, which stand for the rows before the first."""

    classes: np.ndarray  # uint8: the class of each row's residual, which is its sign and its rough size
    changes: np.ndarray  # float32: each row's number less that of the row before

    @classmethod
    def blank(cls, count: int) -> "Trace":
        return cls(np.zeros(HISTORY + count, np.uint8), np.zeros(HISTORY + count, np.float32))

    @classmethod
    def of_classes(cls, classes: np.ndarray) -> "Trace":
        """A guide that is no coded column: any bytes that the decoder also has."""
        trace = cls.blank(len(classes))
        trace.classes[HISTORY:] = classes
        return trace

    def take(self, rows: np.ndarray) -> "Trace":
        places = np.concatenate([np.arange(HISTORY), HISTORY + rows])
        return Trace(self.classes[places], self.changes[places])
