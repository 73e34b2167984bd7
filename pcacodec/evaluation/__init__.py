"""Measuring the codec: what a decoded cloud lost, rate sweeps, BD-rates, pictures and the benchmark.

A comparison starts in `metrics`, and goes this way:

    inputs -> pair (layout, equality, colour_depth) -+-> changes (hashes)
                                                     +-> measures: slabs -> nearest -+-> psnr -> render
                                                     |                               +-> distances (normals)
                                                     +-> metadata

A `study` runs a `sweep` for each cloud and each curve of its `plan`, and compares the `curves` with `anchors`.
`sequences` has what both need for frames.
"""

from pcacodec.evaluation.metrics import Quality, evaluate

__all__ = ["Quality", "evaluate"]
