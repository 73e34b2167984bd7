"""A table: columns of numbers, coded one after another into one stream, each guided by earlier ones."""

import numpy as np

from pcacodec.columns.fitting import fit_lattice
from pcacodec.columns.lattice import Lattice, Numbered, distinct_values, read_lattice, write_lattice
from pcacodec.columns.runs import (
    CONSTANT,
    GUIDES,
    MAX_DEPTH,
    PALETTE,
    PLAIN,
    STEP_PALETTE,
    RunSettings,
    choose_form,
    choose_settings,
)
from pcacodec.columns.trace import PREDICTORS, Trace
from pcacodec.core.bits import Bits
from pcacodec.stream.wire import Reader, Writer, check

ARITHMETICS = (1,)  # that it can decode. It encodes with the last.
NO_MISSES, MISS_PER_NUMBER, MISS_PER_ROW = range(3)
REMEMBERED = 12  # columns that can still be guides
MAX_DECISIONS = 130  # for one number


class _Table:
    """Columns of `count` rows guide each other."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.traces: list[Trace] = []

    def follow(self, other: "_Table") -> None:
        """Lets the columns of another table guide this one's next."""
        self.traces = (self.traces + other.traces)[:REMEMBERED]

    def guide_by(self, symbols: np.ndarray) -> None:
        """Offers bytes that the decoder also has as a guide."""
        self._remember(Trace.of_classes(symbols))

    def _remember(self, trace: Trace) -> None:
        self.traces = [trace, *self.traces[: REMEMBERED - 1]]

    def _candidates(self, count: int) -> list[Trace]:
        return self.traces if count == self.count else []

    def _code(self, bits: Bits | None, numbers: np.ndarray, settings: RunSettings) -> float:
        trace, cost = settings.code(bits, numbers, self._candidates(len(numbers)))
        if len(numbers) == self.count:
            self._remember(trace)
        return cost


class TableWriter(_Table):
    """A `dry` table writes nothing, and adds up in `cost` the bits that its full columns would take."""

    def __init__(self, count: int, dry: bool = False) -> None:
        super().__init__(count)
        self.side, self.bits, self.cost, self.coded = Writer(), None if dry else Bits(), 0.0, 0

    def values(self, values: np.ndarray) -> None:
        """Adds a column of any integer or float type."""
        self.numbered(fit_lattice(values))

    def numbered(self, column: Numbered) -> None:
        write_lattice(self.side, column.lattice)
        self.numbers(column.numbers)
        self.misses(column)

    def misses(self, column: Numbered) -> None:
        if column.misses is None:
            return self.side.uint(NO_MISSES)
        distinct = distinct_values(column.numbers)
        if len(distinct) <= len(column.numbers) // 4 or (self.bits is None and len(distinct) < len(column.numbers)):
            ranks, by_number = np.searchsorted(distinct, column.numbers), np.empty_like(distinct)
            by_number[ranks] = column.misses
            if np.array_equal(by_number[ranks], column.misses):
                self.side.uint(MISS_PER_NUMBER)
                return self.numbers(by_number)
        self.side.uint(MISS_PER_ROW)
        self.numbers(column.misses)

    def numbers(self, numbers: np.ndarray) -> None:
        """Adds a column of at least one int64."""
        low = int(numbers.min())
        if low == numbers.max():
            self.side.uint(CONSTANT)
            return self.side.sint(low)
        form = choose_form(numbers, low)
        self.side.uint(form.kind)
        self.side.sint(form.base)
        if form.palette is not None:
            self.side.sint(form.palette[0])
            self.side.uint(len(form.palette))
            self._plain(form.palette - form.palette[0])
        self._plain(form.numbers)

    def finish(self) -> bytes:
        assert self.bits is not None
        out = Writer()
        if self.side:
            out.blob(self.side)
        if self.coded:
            out.uint(self.coded)
            out.extend(self.bits.finish())
        return bytes(out)

    def _plain(self, numbers: np.ndarray) -> None:
        settings = choose_settings(numbers, self._candidates(len(numbers)))
        self.side.uint(settings.predictor, settings.depth, len(settings.guides), *settings.guides)
        self.cost += self._code(self.bits, numbers, settings) * (len(numbers) == self.count)
        self.coded += len(numbers)


class TableReader(_Table):
    """Reads columns in the order they were written. The table holds no more than `columns` of them."""

    def __init__(self, data: bytes, count: int, columns: int) -> None:
        super().__init__(count)
        source = Reader(data)
        self.side = Reader(source.blob() if data else b"")
        self.left = source.uint(3 * columns * count) if source.left else 0
        self.bits = Bits(source.take(source.left), MAX_DECISIONS * self.left) if self.left else None
        source.finish()

    def values(self, dtype: np.dtype, count: int | None = None) -> np.ndarray:
        return self.numbered(dtype, count).values(dtype)

    def numbered(self, dtype: np.dtype, count: int | None = None) -> Numbered:
        return self.with_misses(read_lattice(self.side, dtype), self.numbers(count))

    def with_misses(self, lattice: Lattice, numbers: np.ndarray) -> Numbered:
        kind = self.side.uint(MISS_PER_ROW)
        if kind == MISS_PER_NUMBER:
            distinct = distinct_values(numbers)
            return Numbered(lattice, numbers, self.numbers(len(distinct))[np.searchsorted(distinct, numbers)])
        return Numbered(lattice, numbers, self.numbers(len(numbers)) if kind == MISS_PER_ROW else None)

    def numbers(self, count: int | None = None) -> np.ndarray:
        count = self.count if count is None else count
        kind, base = self.side.uint(STEP_PALETTE), self.side.sint()
        if kind == CONSTANT:
            return np.full(count, base, np.int64)
        if kind == PLAIN:
            return self._plain(count) + base
        first, size = self.side.sint(), self.side.uint(count)
        entries = look_up(self._plain(size) + first, self._plain(count))
        return (entries if kind == PALETTE else np.cumsum(entries)) + base

    def finish(self) -> None:
        self.side.finish()
        check(not self.left, "a table has unread numbers")
        if self.bits is not None:
            self.bits.finish()

    def _plain(self, count: int) -> np.ndarray:
        predictor, depth = self.side.uint(PREDICTORS[-1]), self.side.uint(MAX_DEPTH)
        guides = tuple(self.side.uint(len(self._candidates(count)) - 1) for _ in range(self.side.uint(GUIDES)))
        check(0 < count <= self.left, "a table has too few numbers")
        self.left -= count
        numbers = np.zeros(count, np.int64)
        self._code(self.bits, numbers, RunSettings(predictor, depth, guides))
        return numbers


def look_up(palette: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    check(ranks.min() >= 0 and ranks.max() < len(palette), "a value is not in its palette")
    return palette[ranks]
