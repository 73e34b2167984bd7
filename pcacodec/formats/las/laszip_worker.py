"""The program that runs LASzip, in a process of its own. workers.py starts it and says why.

It takes tasks on stdin, and answers each on stdout with pieces of bytes and then None. A failure ends the process,
whose status names the cause. It imports neither pcacodec nor numpy, so that it starts in milliseconds.
"""

import io
import marshal
import sys
from collections.abc import Callable, Iterator

REJECTED, OUT_OF_MEMORY = 65, 71  # exit statuses
PIECE_POINTS = 50_000  # decompressed at a time, so that a false count takes no memory
WORKING_MEMORY = 32 << 20  # more than LASzip needs for a chunk


def compress(header: bytes, points: bytes) -> Iterator[bytes]:
    """A whole LAZ file."""
    import laszip

    file = io.BytesIO()
    zipper = laszip.LasZipper(file, header)
    zipper.compress(points)
    zipper.done()
    yield file.getvalue()


def decompress(file: bytes, row_bytes: int, count: int, expected_next: bytes) -> Iterator[bytes]:
    """The first `count` points of a LAZ file. If `expected_next` is not empty, it must be the point after them."""
    import laszip

    unzipper = laszip.LasUnZipper(io.BytesIO(file))

    def take(points: int) -> bytes:
        unzipper.decompress_into(piece := bytearray(points * row_bytes))
        return bytes(piece)

    for start in range(0, count, PIECE_POINTS):
        yield take(min(PIECE_POINTS, count - start))
    if expected_next and take(1) != expected_next:
        sys.exit(REJECTED)


TASKS: dict[str, Callable[..., Iterator[bytes]]] = {"compress": compress, "decompress": decompress}


def serve() -> None:
    import laszip

    tasks, answers = sys.stdin.buffer, sys.stdout.buffer
    while True:
        name, *arguments = marshal.load(tasks)
        try:
            for piece in TASKS[name](*arguments):
                marshal.dump(piece, answers)
        except laszip.LaszipError:
            # LASzip reports a failed allocation as it does bad data. If memory is short, this raises MemoryError.
            bytes(WORKING_MEMORY)
            sys.exit(REJECTED)
        marshal.dump(None, answers)
        answers.flush()


if __name__ == "__main__":
    sys.path.append(sys.argv[1])  # the folder that has laszip
    try:
        serve()
    except EOFError:  # no more tasks
        pass
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
