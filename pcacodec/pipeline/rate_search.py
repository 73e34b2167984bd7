"""Finding the rate at which colour reaches a PSNR, or fits a number of bits."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pcacodec.errors import OptionError
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE, RATE_STEPS

T = TypeVar("T")
PSNR_WINDOW = 0.2  # dB above the target
BPP_WINDOW = 0.97  # of the target
NEAR_LOSSLESS = 10  # a rate
SMALL_CLOUD = 100_000  # points

WHOLE_RATES = np.arange(LOWEST_RATE, HIGHEST_RATE + 1)
ALL_RATES = np.arange(LOWEST_RATE * RATE_STEPS, HIGHEST_RATE * RATE_STEPS + 1) / RATE_STEPS
# What a typical cloud gives at each whole rate. Plotted against these, any cloud's curve is nearly a straight line.
TYPICAL_PSNR = (21, 22.5, 24, 26, 28, 30.2, 32.9, 36.3, 40.5, 45.2, 50, 54.5, 60, 69, 90)
TYPICAL_LOG_BPP = (-5.8, -5.4, -4.9, -4.3, -3.6, -2.8, -1.9, -1, -0.15, 0.55, 1.15, 1.6, 2, 2.3, 2.6)
SLOPES = (0.02, 5)  # the least and the greatest that this line is taken to have
RAGGED = 3  # windows from the aim, within which neighbouring rates differ as much by chance as by their step
LINE_TRIES = 3  # after which, if none came near, the curve is no such line, and only the two that enclose the aim count
NEARNESS = 4  # the power of its miss by which an attempt counts less in the line


class Goal(NamedTuple):
    """A window for a measure that rises with the rate."""

    low: float
    high: float
    is_floor: bool  # `low` must be reached, as opposed to `high` not passed
    typical: tuple[float, ...]
    words: Callable[[float], str]
    advice: str = ""  # for when it is out of reach

    @classmethod
    def psnr(cls, decibels: float) -> "Goal":
        def words(value: float) -> str:
            return f"a Y-PSNR of {value:.2f} dB"

        return cls(decibels, decibels + PSNR_WINDOW, True, TYPICAL_PSNR, words, "use `lossless`")

    @classmethod
    def bpp(cls, bits: float) -> "Goal":
        """Its measure is the logarithm of the bits a point."""

        def words(value: float) -> str:
            return f"{math.exp(value):.4g} colour bits a point"

        return cls(math.log(BPP_WINDOW * bits), math.log(bits), False, TYPICAL_LOG_BPP, words)

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    def allows(self, value: float) -> bool:
        """Whether a value is in the window, or beyond it on the safe side."""
        return value >= self.low if self.is_floor else value <= self.high

    def is_met_by(self, value: float) -> bool:
        return self.low <= value <= self.high


class OutOfReachError(OptionError):
    def __init__(self, message: str, nearest: float = math.nan) -> None:
        super().__init__(message)
        self.nearest = nearest  # the goal's measure at the last rate


class Attempt(NamedTuple, Generic[T]):
    rate: float
    value: float
    result: T


def tries_for(points: int) -> int:
    """A small cloud's curve is ragged, and eight passes over it take less time than starting the program four times."""
    return 8 if points <= SMALL_CLOUD else 4


def search(goal: Goal, attempt: Callable[[float], tuple[float, T]], tries: int) -> tuple[Attempt[T], list[str]]:
    """The allowed attempt nearest the goal, and a note if it is outside the window.

    There are at most `tries` attempts, unless none of them was allowed.
    """
    values: dict[float, float] = {}  # by rate
    best: Attempt[T] | None = None
    safe_end, far_end = (HIGHEST_RATE, LOWEST_RATE) if goal.is_floor else (LOWEST_RATE, HIGHEST_RATE)
    while best is None or not (goal.is_met_by(best.value) or best.rate == far_end or len(values) >= tries):
        if best is None and safe_end in values:
            raise _out_of_reach(goal, values[safe_end])
        rate = _next_rate(goal, values, caution=0 if best else max(len(values) + 2 - tries, 0))
        values[rate], result = attempt(rate)
        if goal.allows(values[rate]) and (
            best is None or abs(values[rate] - goal.middle) <= abs(best.value - goal.middle)
        ):
            best = Attempt(rate, values[rate], result)
    return best, _notes(goal, best)


def _next_rate(goal: Goal, values: dict[float, float], caution: int) -> float:
    """A rate not yet tried. It aims at the window's middle or, with `caution`, ever further to the safe side."""
    width = goal.high - goal.low
    margin = 0.2 * width * 8 ** (caution - 1) if caution else 0
    aim = goal.middle + (margin if goal.is_floor else -margin)
    rates, misses = np.array(list(values)), np.array(list(values.values())) - aim
    finite = np.isfinite(misses)
    typical = np.interp(rates[finite], WHOLE_RATES, goal.typical)
    root = _root(typical, misses[finite], RAGGED * width) if finite.any() else aim
    guess = float(np.interp(root, goal.typical, WHOLE_RATES))
    # Attempts that missed by more than chance enclose the answer. A guess outside them halves that range.
    below, above = (
        rates[misses < -RAGGED * width].max(initial=-np.inf),
        rates[misses > RAGGED * width].min(initial=np.inf),
    )
    if (
        len(values) >= LINE_TRIES
        and np.isfinite([below, above, *misses]).all()
        and np.abs(misses).min() > RAGGED * width
    ):
        guess = float(np.interp(aim, [values[below], values[above]], [below, above]))
    elif not below < guess < above:
        guess = (max(below, LOWEST_RATE) + min(above, HIGHEST_RATE)) / 2
    untried = ALL_RATES[~np.isin(ALL_RATES, rates)]
    return float(untried[np.argmin(np.abs(untried - guess))])


def _root(xs: np.ndarray, ys: np.ndarray, noise: float) -> float:
    """Where a line through the points crosses zero. Those near zero count most, and those within the noise alike."""
    weights = (np.abs(ys) + noise) ** -NEARNESS
    x, y = np.average(xs, weights=weights), np.average(ys, weights=weights)
    spread = np.average((xs - x) ** 2, weights=weights)
    slope = np.average((xs - x) * (ys - y), weights=weights) / spread if np.ptp(xs) else 1
    return float(x - y / np.clip(slope, *SLOPES))


def _out_of_reach(goal: Goal, nearest: float) -> OutOfReachError:
    wanted = goal.words(goal.low if goal.is_floor else goal.high)
    advice = f": {goal.advice}" if goal.advice else ""
    return OutOfReachError(f"{wanted} is out of reach, and the nearest is {goal.words(nearest)}{advice}", nearest)


def _notes(goal: Goal, found: Attempt) -> list[str]:
    notes = []
    if not goal.is_met_by(found.value):
        reason = "is out of reach" if found.rate in (LOWEST_RATE, HIGHEST_RATE) else "was not met closely"
        notes.append(f"the target {reason}: the stream has {goal.words(found.value)}")
    if found.rate >= NEAR_LOSSLESS:
        notes.append("at this quality, `lossless` is likely to be smaller for 8-bit colour")
    return notes
