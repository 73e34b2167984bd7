"""Sweeps over several clouds and models, with their BD figures against other codecs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError
from pcacodec.evaluation.anchors import Anchors
from pcacodec.evaluation.curves import Curve, Delta, bjontegaard
from pcacodec.evaluation.sweep import RAHT, Sweep
from pcacodec.evaluation.tables import Row
from pcacodec.system.workers import Progress


@dataclass
class Study:
    """Gathers the results of one cloud after another."""

    models: Sequence[str]
    rates: Sequence[int]
    anchors: Sequence[Anchors]
    options: dict[str, Any]  # those of `encode`
    render: Path | None = None  # a picture of the first model's middle rate
    view: str | None = None

    rows: list[Row] = field(default_factory=list)  # one for each cloud, model and rate
    deltas: list[Row] = field(default_factory=list)  # one for each cloud, model and anchor
    curves: dict[str, list[Curve]] = field(default_factory=dict)  # by cloud

    def add(self, name: str, cloud: PointCloud, progress: Progress) -> None:
        sweeps = [Sweep(cloud, model, **self.options) for model in self.models]
        anchors = [curve for file in self.anchors for curve in file.curves(name, len(cloud))]
        if self.anchors and not anchors:
            raise InputError(f"`anchor` has no rows for a cloud named {name} with {len(cloud)} points")
        middle_rate = (len(self.rates) - 1) // 2
        for done, (sweep, rate) in enumerate(product(sweeps, self.rates)):
            progress(done, len(sweeps) * len(self.rates))
            sweep.measure(rate, self.render if done == middle_rate else None, self.view)

        self.curves[name] = [sweep.curve for sweep in sweeps] + anchors
        baselines = [sweep.curve for sweep in sweeps if sweep.model == RAHT]
        for sweep in sweeps:
            labels = {"cloud": name, "codec": sweep.label}
            self.rows += [labels | asdict(point) for point in sweep.rate_points]
            for anchor in anchors if sweep.model == RAHT else anchors + baselines:
                self.deltas.append(labels | {"anchor": anchor.codec} | bjontegaard(anchor, sweep.curve)._asdict())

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
