"""Measuring the codec: what a decoded cloud lost, rate sweeps, BD-rates, pictures and the benchmark.

A comparison starts in `metrics`, and goes this way:

    inputs -> pair (layout, equality, colour_depth) -+-> changes (hashes)
                                                     +-> slabs -> psnr (nearest) -> render
                                                     +-> metadata

A `study` runs a `sweep` for each cloud and model, and compares their `curves` with `anchors`.
"""

from pcacodec.evaluation.metrics import Quality, evaluate

__all__ = ["Quality", "evaluate"]
