"""Volumetric video: frames in one seekable stream. docs/video.md describes it.

`writer` gathers frames into spans, and `encoding` codes each span on one of the `workers`. `reader` and `folders`
have `decoding` go through a group. Each frame takes a still cloud's way through the pipeline.
"""

DEFAULT_KEYINT = 32  # frames a group
