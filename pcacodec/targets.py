"""Finding the rate at which colour reaches a PSNR, or fits a number of bits."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pcacodec.errors import OptionError
from pcacodec.header import HIGHEST_RATE, LOWEST_RATE, RATE_STEPS

T = TypeVar("T")
TRIES = 4


class Target(NamedTuple):
    """A window for a measure that rises with the rate, nearly in a straight line."""

    low: float
    high: float
    is_floor: bool  # `low` must be reached, as opposed to `high` not passed
    at_rate_4: float  # the measure of a typical cloud
    slope: float
    words: Callable[[float], str]

    @classmethod
    def psnr(cls, decibels: float) -> "Target":
        return cls(decibels, decibels + 0.2, True, 36.0, 3.5, lambda value: f"a Y-PSNR of {value:.2f} dB")

    @classmethod
    def bpp(cls, bits: float) -> "Target":
        def words(value: float) -> str:
            return f"{math.exp(value):.4g} colour bits a point"

        return cls(math.log(0.97 * bits), math.log(bits), False, math.log(0.5), 0.7, words)

    def allows(self, value: float) -> bool:
        return value >= self.low if self.is_floor else value <= self.high


class Found(NamedTuple, Generic[T]):
    rate: float
    value: float
    result: T


def search(target: Target, attempt: Callable[[float], tuple[float, T]]) -> tuple[Found[T], list[str]]:
    """The allowed attempt nearest the target, and a note if it is outside the window.

    There are at most `TRIES` attempts, unless none of them was allowed.
    """
    values: dict[float, float] = {}
    best: Found[T] | None = None
    safe_end = HIGHEST_RATE if target.is_floor else LOWEST_RATE
    while best is None or (len(values) < TRIES and not target.low <= best.value <= target.high):
        if best is None and safe_end in values:
            wanted = target.words(target.low if target.is_floor else target.high)
            advice = ": use --lossless" if target.is_floor else ""
            raise OptionError(f"{wanted} is out of reach, and the nearest is {target.words(values[safe_end])}{advice}")
        rate = _next_rate(target, values, caution=0 if best else max(len(values) + 2 - TRIES, 0))
        if rate in values:
            break
        values[rate], result = attempt(rate)
        if target.allows(values[rate]) and (best is None or (rate < best.rate) == target.is_floor):
            best = Found(rate, values[rate], result)
    assert best is not None
    if target.low <= best.value <= target.high:
        return best, []
    reason = "is out of reach" if best.rate in (LOWEST_RATE, HIGHEST_RATE) else "was not met closely"
    return best, [f"the target {reason}: the stream has {target.words(best.value)}"]


def _next_rate(target: Target, values: dict[float, float], caution: int) -> float:
    """Aims at the window's middle or, with `caution`, further and further to its allowed side."""
    side = 1 if target.is_floor else -1
    aim = (target.low + target.high) / 2 + side * (target.high - target.low) * (
        0.15 * 6 ** (caution - 1) * (caution > 0)
    )
    known = sorted((pair for pair in values.items() if math.isfinite(pair[1])), key=lambda pair: abs(pair[1] - aim))
    rate, value = known[0] if known else (4.0, target.at_rate_4)
    slope = target.slope
    if len(known) > 1:
        slope = min(max((known[1][1] - value) / (known[1][0] - rate), slope / 50), slope * 5)
    guess = rate + (aim - value) / slope
    if len(known) > 2 and (np.diff([value for _, value in sorted(known[:3])]) > 0.01).all():
        rates, measures = np.array(known[:3]).T
        curved = float(np.polyfit(measures - aim, rates, 2)[-1])
        guess = curved if abs(curved - guess) < abs(guess - rate) else guess
    below = max((rate for rate, value in values.items() if value < aim), default=-math.inf)
    above = min((rate for rate, value in values.items() if value > aim), default=math.inf)
    if not below < guess < above:
        guess = (max(below, LOWEST_RATE) + min(above, HIGHEST_RATE)) / 2
    guess = round(min(max(guess, LOWEST_RATE), HIGHEST_RATE) * RATE_STEPS) / RATE_STEPS
    while guess in values and not any(map(target.allows, values.values())):
        guess += side / RATE_STEPS
    return guess
