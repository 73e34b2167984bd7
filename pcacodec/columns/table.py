"""A table: columns of numbers, coded one after another into one stream, each guided by earlier ones."""

from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import Lattice, Numbered, distinct_values, fit_lattice, read_lattice, write_lattice
from pcacodec.columns.model import code_column
from pcacodec.columns.trace import BY_NOTHING, BY_PREVIOUS, PREDICTORS, Trace
from pcacodec.core.bits import Bits
from pcacodec.wire import Reader, Writer, check

CONSTANT, PLAIN, PALETTE = range(3)
NO_MISSES, MISS_PER_NUMBER, MISS_PER_ROW = range(3)
GUIDES = 3
REMEMBERED = 12  # columns that can still be guides
MAX_DEPTH = 24
MAX_DECISIONS = 130  # for one number
SAMPLE_RUN = 256


class Recipe(NamedTuple):
    predictor: int
    depth: int  # leading bits that are modelled
    guides: tuple[int, ...]  # counted back from the latest column, which is 0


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
        trace = Trace.blank(self.count)
        trace.symbols[2:] = symbols
        self._remember(trace)

    def _remember(self, trace: Trace) -> None:
        self.traces = [trace, *self.traces[: REMEMBERED - 1]]

    def _candidates(self, count: int) -> list[Trace]:
        return self.traces if count == self.count else []

    def _code(self, bits: Bits | None, numbers: np.ndarray, recipe: Recipe) -> float:
        trace, cost = _code_column(bits, numbers, recipe, self._candidates(len(numbers)))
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
        low, high = int(numbers.min()), int(numbers.max())
        palette = None if low == high else _sparse_palette(numbers, high - low)
        self.side.uint(CONSTANT if low == high else PLAIN if palette is None else PALETTE)
        self.side.sint(low)
        if palette is not None:
            self.side.uint(len(palette))
            self._plain(palette - low)
            self._plain(np.searchsorted(palette, numbers))
        elif low != high:
            self._plain(numbers - low)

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
        recipe = _choose_recipe(numbers, self._candidates(len(numbers)), thorough=self.bits is not None)
        self.side.uint(recipe.predictor, recipe.depth, len(recipe.guides), *recipe.guides)
        self.cost += self._code(self.bits, numbers, recipe) * (len(numbers) == self.count)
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
        kind, low = self.side.uint(PALETTE), self.side.sint()
        if kind == CONSTANT:
            return np.full(count, low, np.int64)
        if kind == PLAIN:
            return self._plain(count) + low
        return look_up(self._plain(self.side.uint(count)) + low, self._plain(count))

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
        self._code(self.bits, numbers, Recipe(predictor, depth, guides))
        return numbers


def look_up(palette: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    check(ranks.min() >= 0 and ranks.max() < len(palette), "a value is not in its palette")
    return palette[ranks]


def sample_rows(count: int, wanted: int) -> np.ndarray:
    """About `wanted` rows, in runs that are spread evenly."""
    if count <= wanted:
        return np.arange(count)
    runs = wanted // SAMPLE_RUN
    return ((2 * np.arange(runs)[:, None] + 1) * (count - SAMPLE_RUN) // (2 * runs) + np.arange(SAMPLE_RUN)).ravel()


def _code_column(bits: Bits | None, numbers: np.ndarray, recipe: Recipe, traces: list[Trace]) -> tuple[Trace, float]:
    guides = [traces[back] for back in recipe.guides]
    guides += [Trace.blank(len(numbers))] * (GUIDES - len(guides))
    return code_column(bits, numbers, recipe.predictor, recipe.depth, guides)


def _sparse_palette(numbers: np.ndarray, span: int) -> np.ndarray | None:
    """The distinct numbers, if they are few and fill little of their range."""
    sample = numbers[:: len(numbers) // 4096 + 1]
    if span < 16 or len(distinct_values(sample)) > len(sample) // 4:
        return None
    palette = distinct_values(numbers)
    return palette if len(palette) <= min(span // 2, len(numbers) // 4) else None


def _choose_recipe(numbers: np.ndarray, traces: list[Trace], thorough: bool) -> Recipe:
    """Tries recipes on a sample, changing one thing at a time."""
    rows = sample_rows(len(numbers), max(1024, len(numbers) // 128) if thorough else 512)
    sample, sampled = numbers[rows], [trace.take(rows) for trace in traces]
    costs: dict[Recipe, float] = {}

    def cost(recipe: Recipe) -> float:
        if recipe not in costs:
            costs[recipe] = _code_column(None, sample, recipe, sampled)[1]
        return costs[recipe]

    best = Recipe(BY_PREVIOUS, 1, tuple(range(min(GUIDES, len(traces)))))
    predictors = [p for p in PREDICTORS if p != BY_NOTHING or numbers.min() >= 0]
    best = min((best._replace(predictor=predictor) for predictor in predictors), key=cost)
    best = min((best._replace(depth=depth) for depth in (1, 3, MAX_DEPTH)), key=cost)
    if thorough and len(traces) > 1:
        ranked = sorted(range(len(traces)), key=lambda back: cost(best._replace(guides=(back,))))
        best = min(best, best._replace(guides=tuple(ranked[:GUIDES])), key=cost)
    return best
