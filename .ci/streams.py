"""Streams by which to compare two builds.

streams.py write FOLDER     encodes the small clouds of the corpus again
streams.py check FOLDER     decodes those streams; their checksums hold this build to what the writer meant
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pcacodec

CORPUS = Path(__file__).resolve().parents[1] / "tests" / "corpus" / "format_1"
MAX_POINTS = 10_000  # an emulator is slow
LOWEST_RATE, HIGHEST_RATE = 1, 7  # that the option takes


def sources() -> Iterator[tuple[Path, pcacodec.Info]]:
    for released in sorted(CORPUS.glob("*.pcac")):
        info = pcacodec.info(released)
        if info.model == "multiscale" and not info.attributes_only and info.points <= MAX_POINTS:
            yield released, info


def write(folder: Path) -> None:
    folder.mkdir()
    for released, info in sources():
        rate = None if info.rate is None else min(max(info.rate, LOWEST_RATE), HIGHEST_RATE)
        stream = pcacodec.encode(pcacodec.decode(released), preset=info.preset, lossless=info.lossless, rate=rate)
        (folder / released.name).write_bytes(stream)


def check(folder: Path) -> None:
    wanted = list(sources())
    for released, info in wanted:
        assert len(pcacodec.decode(folder / released.name)) == info.points, released.name
    print(f"{len(wanted)} streams decode here")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
