"""Which streams a sweep makes, from options of `encode` that may each have several values."""

from dataclasses import dataclass, fields
from itertools import product
from typing import Any

from pcacodec.errors import OptionError
from pcacodec.evaluation.sweep import RAHT, RATES, SEQUENCE_OPTIONS, TARGETS, UNLABELLED_OPTIONS, moves_points
from pcacodec.options import Options

Settings = dict[str, Any]  # options of `encode`

# With only these options, curves count the colour's bits. Any other makes the whole stream count.
COLOUR_OPTIONS = ("rate", "psnr", "bpp", "lossless", "model", "keyint", *UNLABELLED_OPTIONS)


@dataclass(frozen=True)
class Plan:
    curves: list[Settings]  # what all streams of a curve share
    targets: list[Settings]  # what sets each point of a curve
    total: bool  # curves count the whole stream, and not just its colour

    @classmethod
    def of(cls, values: dict[str, list[Any]], total: bool = False) -> "Plan":
        """Each value of one of `TARGETS` is a point, and each combination of the other options' values a curve."""
        distinct = {name: _distinct(given) for name, given in values.items()}
        targets = [{name: value} for name in TARGETS for value in distinct.pop(name, [])]
        curves = [dict(zip(distinct, chosen, strict=True)) for chosen in product(*distinct.values())]
        total = total or not set(values) <= set(COLOUR_OPTIONS)
        plan = cls(curves, targets or [{"rate": rate} for rate in RATES], total)
        plan._check()
        return plan

    @property
    def moves_points(self) -> bool:
        return any(map(moves_points, self.curves))

    @property
    def is_sequence(self) -> bool:
        return "fps" in self.curves[0]

    def _check(self) -> None:
        """Refuses bad options before any slow work."""
        for curve, target in product(self.curves, self.targets):
            settings = curve | target
            if not self.is_sequence and not settings.keys().isdisjoint(SEQUENCE_OPTIONS):
                raise OptionError("`keyint` and `bitrate` are for a sequence: give its `fps`")
            if curve.get("model") != RAHT:
                Options(**{field.name: settings[field.name] for field in fields(Options) if field.name in settings})
            elif self.total or self.is_sequence or target.get("rate") not in RATES:
                raise OptionError(
                    f"plain RAHT codes only colour, of one cloud, at the whole rates {RATES[0]} to {RATES[-1]}"
                )


def _distinct(values: list[Any]) -> list[Any]:
    """Numbers rise, and whole ones are integers. Other values keep their order."""
    if all(isinstance(value, float) for value in values):
        return [int(value) if value.is_integer() else value for value in sorted(set(values))]
    return [value for place, value in enumerate(values) if value not in values[:place]]
