"""Sweeps over several clouds and settings, with their BD figures against other codecs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError
from pcacodec.evaluation.anchors import Anchors
from pcacodec.evaluation.curves import Curve, Delta, bjontegaard
from pcacodec.evaluation.measures import Request
from pcacodec.evaluation.plan import Plan
from pcacodec.evaluation.sequences import Frames
from pcacodec.evaluation.sweep import RAHT, RatePoint, Sweep
from pcacodec.evaluation.tables import Row
from pcacodec.system.workers import Progress


@dataclass
class Study:
    """Gathers the results of one cloud after another."""

    plan: Plan
    anchors: Sequence[Anchors]
    request: Request
    render: Path | None = None  # a picture of the first curve's middle point
    view: str | None = None

    rows: list[Row] = field(default_factory=list)  # one for each cloud, curve and target
    deltas: list[Row] = field(default_factory=list)  # one for each cloud, curve and anchor
    curves: dict[str, list[Curve]] = field(default_factory=dict)  # by cloud

    def add(self, name: str, source: PointCloud | Frames, progress: Progress) -> None:
        targets, total = self.plan.targets, self.plan.total
        sweeps = [Sweep(source, request=self.request, **settings) for settings in self.plan.curves]
        points = sweeps[0].points
        anchors = [curve for file in self.anchors for curve in file.curves(name, points, total)]
        if self.anchors and not anchors:
            raise InputError(f"`anchor` has no rows for a cloud named {name} with {points} points")
        middle = (len(targets) - 1) // 2
        for done, (sweep, target) in enumerate(product(sweeps, targets)):
            progress(done, len(sweeps) * len(targets))
            sweep.measure(render=self.render if done == middle else None, view=self.view, **target)

        self.curves[name] = [sweep.curve(total) for sweep in sweeps] + anchors
        baselines = [sweep.curve() for sweep in sweeps if sweep.model == RAHT]
        for sweep in sweeps:
            labels = {"cloud": name, "codec": sweep.label}
            self.rows += [labels | _as_row(point) for point in sweep.rate_points]
            for anchor in anchors if sweep.model == RAHT else anchors + baselines:
                delta = bjontegaard(anchor, sweep.curve(total))
                self.deltas.append(labels | {"anchor": anchor.codec} | delta._asdict())

    def mean_deltas(self) -> list[Row]:
        """One for each codec and anchor that several clouds have."""
        groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in self.deltas:
            groups[row["codec"], row["anchor"]].append(row)
        means = []
        for (codec, anchor), rows in groups.items():
            if len(rows) > 1:
                figures = {name: float(np.mean([row[name] for row in rows])) for name in Delta._fields}
                means.append({"cloud": f"mean of {len(rows)}", "codec": codec, "anchor": anchor, **figures})
        return means


def _as_row(point: RatePoint) -> Row:
    trip = point.trip
    bits = {"bpp": point.bits_a_point(trip.colour_bytes), "total_bpp": point.bits_a_point(trip.bytes)}
    return {"points": point.points} | trip._asdict() | bits | asdict(point.errors)
