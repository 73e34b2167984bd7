"""Streams by which to compare two builds.

streams.py write FOLDER     encodes the small clouds of the corpus again, and some visual streams and sequences
streams.py check FOLDER     decodes those streams; their checksums hold this build to what the writer meant
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pcacodec

CORPUS = Path(__file__).resolve().parents[1] / "tests" / "corpus" / "format_1"
MAX_POINTS = 10_000  # an emulator is slow
LOWEST_RATE, HIGHEST_RATE = 1, 7  # that the option takes
# Between them they fill, thin, interpolate and smooth, and code normals, sparse levels and motion.
LATER_OPTIONS = {
    "filled": {"visual": True, "rate": 1.5},
    "thinned": {"visual": True},
    "filled finely": {"cell": 2, "rate": 5},
    "lossy": {"precision": 0.04},
    "lossless": {"precision": 0.04, "lossless": True},
}
FRAMES, BALL_POINTS = 2, 14_000


def sources() -> Iterator[tuple[Path, pcacodec.Info]]:
    for released in sorted(CORPUS.glob("*.pcac")):
        info = pcacodec.info(released)
        if info.model == "multiscale" and not info.attributes_only and info.points <= MAX_POINTS:
            yield released, info


def ball(frame: int) -> pcacodec.PointCloud:
    normals = np.random.default_rng(0).normal(size=(BALL_POINTS, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    columns = dict(zip(("nx", "ny", "nz"), normals.T.astype(np.float32), strict=True))
    return pcacodec.PointCloud.from_arrays(normals + frame / 20, (128 + 90 * normals).astype(np.uint8), **columns)


def write(folder: Path) -> None:
    folder.mkdir()
    for released, info in sources():
        rate = None if info.rate is None else min(max(info.rate, LOWEST_RATE), HIGHEST_RATE)
        stream = pcacodec.encode(pcacodec.decode(released), preset=info.preset, lossless=info.lossless, rate=rate)
        (folder / released.name).write_bytes(stream)
    (folder / "still.pcac").write_bytes(pcacodec.encode(ball(0), visual=True))
    for name, options in LATER_OPTIONS.items():
        with pcacodec.SequenceWriter(folder / f"{name}.sequence", fps=30, **options) as writer:
            for frame in range(FRAMES):
                writer.write(ball(frame))


def check(folder: Path) -> None:
    wanted = list(sources())
    for released, info in wanted:
        assert len(pcacodec.decode(folder / released.name)) == info.points, released.name
    assert len(pcacodec.decode(folder / "still.pcac"))
    for name in LATER_OPTIONS:
        with pcacodec.SequenceReader(folder / f"{name}.sequence") as reader:
            assert len(list(reader)) == FRAMES, name
    print(f"{len(wanted) + 1 + len(LATER_OPTIONS)} streams decode here")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
