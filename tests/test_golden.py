"""Streams that must decode to the same bytes on every machine, and in every later release.

To pin new weights, add a name to WRITTEN and run with PCACODEC_WRITE_GOLDEN=1. A released stream is never removed.
"""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from program import run

import pcacodec

GOLDEN = Path(__file__).parent / "golden"
# What today's encoder writes: name, source and options.
WRITTEN = {
    "v1-fast": ("voxels.ply", {"preset": "fast", "rate": 3}),
    "v1-default": ("voxels.ply", {"rate": 7}),
    "v1-best": ("voxels.ply", {"preset": "best"}),
    "v1-tiles": ("voxels.ply", {"tile_points": 2000, "keep_order": True}),
    "v1-lossless": ("voxels.ply", {"lossless": True}),
    "v1-scan": ("scan.ply", {}),
}
WIDER = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
MACHINES = {
    "this one": {},
    "narrower vectors": {"NPY_DISABLE_CPU_FEATURES": " ".join(name for name in WIDER if "512" in name or "V4" in name)},
    "the baseline CPU": {"NPY_DISABLE_CPU_FEATURES": " ".join(WIDER), "OPENBLAS_CORETYPE": "Nehalem"},
}


def digest(path):
    return hashlib.sha256(pcacodec.read(path).points.tobytes()).hexdigest()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", WRITTEN)
def test_the_encoder_writes_the_golden_stream(name, threads):
    source, options = WRITTEN[name]
    data = pcacodec.encode(pcacodec.read(GOLDEN / source), threads=threads, **options)
    if os.environ.get("PCACODEC_WRITE_GOLDEN"):
        (GOLDEN / f"{name}.pcac").write_bytes(data)
        (GOLDEN / f"{name}.sha256").write_text(hashlib.sha256(pcacodec.decode(data).points.tobytes()).hexdigest())
    assert data == (GOLDEN / f"{name}.pcac").read_bytes()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("machine", MACHINES)
def test_every_golden_stream_decodes_to_the_same_points(machine, threads, tmp_path):
    run("decode", GOLDEN, tmp_path, "-T", threads, env=MACHINES[machine])
    decoded = {path.stem: digest(path) for path in tmp_path.iterdir()}
    assert decoded == {path.stem: path.read_text() for path in GOLDEN.glob("*.sha256")}
    assert decoded.keys() >= WRITTEN.keys()
