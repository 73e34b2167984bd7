"""The model of one column, by itself and against a decoder that follows docs/format/columns.md."""

import numpy as np
import pytest
from plain_decoder import PlainBits, PlainRun

from pcacodec import StreamError
from pcacodec.columns.model import code_column
from pcacodec.columns.trace import BY_NOTHING, BY_PREVIOUS, BY_REGRESSION, PREDICTORS, Trace
from pcacodec.core.bits import Bits

ROWS = 300
LOWEST, HIGHEST = -(2**63), 2**63 - 1
NO_LIMIT = 2**62


def table():
    """Columns that follow each other, and columns at the edges of the type."""
    rng = np.random.default_rng(0)
    walk = rng.integers(-900, 1000, ROWS).cumsum()
    return [
        walk,
        3 * walk + rng.integers(-2, 3, ROWS),
        rng.choice([0, 0, 0, 0, 1, 17], ROWS),
        rng.integers(LOWEST, HIGHEST, ROWS) >> rng.integers(0, 64, ROWS),
        rng.choice([LOWEST, HIGHEST, LOWEST + 1, 0, -1], ROWS),
        walk * 2**45 + rng.integers(0, 2**20, ROWS),
    ]


def code_table(bits, columns, predictor, depth=3):
    """Each column is guided by the three before it. Returns the estimate for the last."""
    guides = [Trace.blank(len(columns[0]))] * 3
    for column in columns:
        trace, cost = code_column(bits, column, predictor, depth, guides)
        guides = [trace, *guides[:2]]
    return cost


def encode(columns, predictor, depth=3):
    bits = Bits()
    code_table(bits, columns, predictor, depth)
    return bits.finish()


def bits_a_row(columns, predictor):
    """Of the last column."""
    before = len(encode(columns[:-1], predictor)) if len(columns) > 1 else 0
    return 8 * (len(encode(columns, predictor)) - before) / len(columns[0])


@pytest.mark.parametrize("predictor", PREDICTORS)
@pytest.mark.parametrize("depth", [0, 3, 24])
def test_any_numbers_come_back(predictor, depth):
    columns = table()
    bits, decoded = Bits(encode(columns, predictor, depth), NO_LIMIT), np.zeros((len(columns), ROWS), np.int64)
    code_table(bits, decoded, predictor, depth)
    bits.finish()
    assert np.array_equal(decoded, table())
    assert np.array_equal(columns, table())


@pytest.mark.parametrize(("predictor", "depth"), [(BY_NOTHING, 24), (BY_PREVIOUS, 0), (BY_REGRESSION, 3)])
def test_a_decoder_written_from_the_page_reads_them(predictor, depth):
    bits, guides = PlainBits(encode(table(), predictor, depth)), []
    for column in table():
        run = PlainRun()
        assert run.read(bits, ROWS, predictor, depth, guides) == column.tolist()
        guides = [run, *guides]
    assert bits.is_used_up()


def test_it_learns_how_often_each_number_comes():
    shares = np.array([0.7, 0.2, 0.05, 0.05])
    column = np.random.default_rng(1).choice([0, 3, 9, 12], 20_000, p=shares)
    assert bits_a_row([column], BY_NOTHING) == pytest.approx(-shares @ np.log2(shares), rel=0.05)


def test_a_guide_that_tells_all_makes_a_column_free():
    flags = np.random.default_rng(2).integers(0, 4, 20_000)
    assert bits_a_row([flags, 3 - flags], BY_NOTHING) < 0.02


def test_the_regression_finds_a_linear_law():
    rng = np.random.default_rng(3)
    x, y = rng.integers(-1000, 1000, (2, 20_000)).cumsum(axis=1)
    columns = [x, y, 5 * x - 2 * y]
    assert bits_a_row(columns, BY_REGRESSION) < 0.5
    assert bits_a_row(columns, BY_PREVIOUS) > 8


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_the_estimate_is_near_the_real_cost(predictor):
    column = np.random.default_rng(4).integers(0, 5000, 5000)
    assert code_table(None, [column], predictor) == pytest.approx(8 * len(encode([column], predictor)), rel=0.01)


def test_a_payload_that_runs_out_is_refused_at_once():
    bits, column = Bits(encode(table()[:1], BY_PREVIOUS), NO_LIMIT), np.zeros(100_000, np.int64)
    with pytest.raises(StreamError, match="damaged"):
        code_table(bits, [column], BY_PREVIOUS)
    assert not column[50_000:].any()


def test_a_guide_of_another_length_is_refused():
    with pytest.raises(ValueError, match="as many rows"):
        code_column(Bits(), np.arange(10), BY_PREVIOUS, 1, [Trace.blank(9)] * 3)
