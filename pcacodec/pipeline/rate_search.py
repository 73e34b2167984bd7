"""Finding the rate at which colour reaches a PSNR, or fits a number of bits."""

import math
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pcacodec.errors import OptionError
from pcacodec.stream.header import HIGHEST_RATE, LOWEST_RATE, RATE_STEPS

T = TypeVar("T")
NEAR_LOSSLESS = 10
RAGGED = 3  # windows from the aim, within which neighbouring rates differ as much by chance as by their step
RATES = np.arange(LOWEST_RATE, HIGHEST_RATE + 1)
# What a typical cloud gives at each whole rate. They only steer the search.
TYPICAL_PSNR = (21, 22.5, 24, 26, 28, 30.2, 32.9, 36.3, 40.5, 45.2, 50, 54.5, 60, 69, 90)
TYPICAL_LOG_BPP = (-5.8, -5.4, -4.9, -4.3, -3.6, -2.8, -1.9, -1, -0.15, 0.55, 1.15, 1.6, 2, 2.3, 2.6)


class Target(NamedTuple):
    """A window for a measure that rises with the rate."""

    low: float
    high: float
    is_floor: bool  # `low` must be reached, as opposed to `high` not passed
    typical: tuple[float, ...]
    words: Callable[[float], str]

    @classmethod
    def psnr(cls, decibels: float) -> "Target":
        return cls(decibels, decibels + 0.2, True, TYPICAL_PSNR, lambda value: f"a Y-PSNR of {value:.2f} dB")

    @classmethod
    def bpp(cls, bits: float) -> "Target":
        def words(value: float) -> str:
            return f"{math.exp(value):.4g} colour bits a point"

        return cls(math.log(0.97 * bits), math.log(bits), False, TYPICAL_LOG_BPP, words)

    def allows(self, value: float) -> bool:
        return value >= self.low if self.is_floor else value <= self.high


class Found(NamedTuple, Generic[T]):
    rate: float
    value: float
    result: T


def tries_for(points: int) -> int:
    """A small cloud's curve is ragged, and eight passes over it take less time than starting the program four times."""
    return 4 if points > 100_000 else 8


def search(target: Target, attempt: Callable[[float], tuple[float, T]], tries: int) -> tuple[Found[T], list[str]]:
    """The allowed attempt nearest the target, and a note if it is outside the window.

    There are at most `tries` attempts, unless none of them was allowed.
    """
    values: dict[float, float] = {}
    best: Found[T] | None = None
    safe_end = HIGHEST_RATE if target.is_floor else LOWEST_RATE
    while best is None or (len(values) < tries and not target.low <= best.value <= target.high):
        if best is None and safe_end in values:
            wanted = target.words(target.low if target.is_floor else target.high)
            advice = ": use --lossless" if target.is_floor else ""
            raise OptionError(f"{wanted} is out of reach, and the nearest is {target.words(values[safe_end])}{advice}")
        rate = _next_rate(target, values, caution=0 if best else max(len(values) + 2 - tries, 0))
        if rate in values:
            break
        values[rate], result = attempt(rate)
        if target.allows(values[rate]) and (best is None or (rate < best.rate) == target.is_floor):
            best = Found(rate, values[rate], result)
    assert best is not None
    return best, _notes(target, best)


def _notes(target: Target, found: Found) -> list[str]:
    notes = []
    if not target.low <= found.value <= target.high:
        reason = "is out of reach" if found.rate in (LOWEST_RATE, HIGHEST_RATE) else "was not met closely"
        notes.append(f"the target {reason}: the stream has {target.words(found.value)}")
    if found.rate >= NEAR_LOSSLESS:
        notes.append("at this quality, --lossless is likely to be smaller for 8-bit colour")
    return notes


def _next_rate(target: Target, values: dict[float, float], caution: int) -> float:
    """Aims at the window's middle or, with `caution`, further and further to its allowed side."""
    side, width = 1 if target.is_floor else -1, target.high - target.low
    aim = target.low + width / 2 + side * width * (0.2 * 8 ** (caution - 1) if caution else 0)
    known = [
        (np.interp(rate, RATES, target.typical), value - aim) for rate, value in values.items() if value < math.inf
    ]
    if not caution and sum(abs(miss) < RAGGED * width for _, miss in known) > 1:
        guess = float(np.interp(_average_root(known, RAGGED * width), target.typical, RATES))
        nearby = np.clip(round(guess * RATE_STEPS) + np.arange(-8, 9), *RATES[[0, -1]] * RATE_STEPS) / RATE_STEPS
        return min(nearby.tolist(), key=lambda rate: (rate in values, abs(rate - guess)))
    guess = float(np.interp(_find_root(known) if known else aim, target.typical, RATES))
    below = max((rate for rate, value in values.items() if value < aim), default=-math.inf)
    above = min((rate for rate, value in values.items() if value > aim), default=math.inf)
    if not below <= guess <= above or (guess == above and not known):
        guess = (max(below, LOWEST_RATE) + min(above, HIGHEST_RATE)) / 2
    guess = round(guess * RATE_STEPS) / RATE_STEPS
    while guess in values and not any(map(target.allows, values.values())):
        guess += side / RATE_STEPS
    return guess


def _average_root(points: list[tuple[Any, float]], near: float) -> float:
    """Close up the curve is ragged, so the slope comes from a point further off, and the near ones are averaged."""
    xs, ys = np.array(sorted(points, key=lambda point: abs(point[1]))).T
    count = np.count_nonzero(np.abs(ys) < near)
    x, y = xs[:count].mean(), ys[:count].mean()
    slope = np.clip((ys[count] - y) / (xs[count] - x), 0.02, 5) if count < len(xs) and xs[count] != x else 1
    return x - y / slope


def _find_root(points: list[tuple[Any, float]]) -> float:
    """Where a curve through these points, whose slope is about 1, crosses zero: by the nearest one, two or three."""
    xs, ys = np.array(sorted(points, key=lambda point: abs(point[1]))[:3]).T
    slope = np.clip((ys[1] - ys[0]) / (xs[1] - xs[0]), 0.02, 5) if len(xs) > 1 else 1
    straight = xs[0] - ys[0] / slope
    if len(xs) < 3 or np.diff(ys[np.argsort(xs)]).min() < 0.001:
        return straight
    curved = np.polyfit(ys, xs, 2)[-1]
    return curved if abs(curved - straight) < abs(straight - xs[0]) else straight
