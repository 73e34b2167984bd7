"""Points sorted into numbered bins, in memory or in a temporary file."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pcacodec.cloud import join_records, take_records
from pcacodec.errors import OutputError

IN_MEMORY = 2**21  # points: a larger cloud goes through a temporary file


class Records(NamedTuple):
    """Some points of a cloud."""

    points: np.ndarray
    rows: np.ndarray | None = None  # where each point stood in the input, if the points are numbered

    def take(self, picks: np.ndarray) -> "Records":
        return Records(take_records(self.points, picks), None if self.rows is None else self.rows[picks])

    @classmethod
    def join(cls, pieces: list["Records"]) -> "Records":
        if len(pieces) == 1:
            return pieces[0]
        points = join_records([records.points for records in pieces], pieces[0].points.dtype)
        rows = [records.rows for records in pieces if records.rows is not None]
        return cls(points, np.concatenate(rows) if rows else None)


class Scratch(NamedTuple):
    """Where temporary files go. A `shared` one has a name, so that other processes can read it."""

    folder: Path | None = None
    shared: bool = False


class _Disk:
    """A temporary file. A copy that is sent to another process opens it by name."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file: IO[bytes] | None = file
        self.name, self.lock = file.name, threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {"file": None, "name": self.name, "lock": nullcontext()}

    def append(self, array: np.ndarray) -> int:
        assert self.file is not None
        with _explained():
            start = self.file.seek(0, 2)
            self.file.write(array.view(np.uint8).data)
            self.file.flush()
        return start

    def read(self, start: int, rows: range, dtype: np.dtype) -> np.ndarray:
        with self.lock, open(self.name, "rb") if self.file is None else nullcontext(self.file) as file:
            file.seek(start + rows.start * dtype.itemsize)
            return np.frombuffer(file.read(len(rows) * dtype.itemsize), dtype, len(rows))


class _Held(NamedTuple):
    """Some rising rows of some records. Gathering them is left to the thread that needs them."""

    records: Records
    picks: np.ndarray

    def load(self) -> Records:
        return self.records if len(self.picks) == len(self.records.points) else self.records.take(self.picks)


class _Stored(NamedTuple):
    """Some consecutive rows of records on the disk."""

    disk: _Disk
    dtype: np.dtype
    points_at: int
    rows_at: int | None
    picks: range

    def load(self) -> Records:
        rows = None if self.rows_at is None else self.disk.read(self.rows_at, self.picks, np.dtype(np.int64))
        return Records(self.disk.read(self.points_at, self.picks, self.dtype), rows)


class Bin:
    """Points in the order they were added. It can be sent to another process, which reads them itself."""

    def __init__(self) -> None:
        self.pieces: list[_Held | _Stored] = []

    def __len__(self) -> int:
        return sum(len(piece.picks) for piece in self.pieces)

    def load(self) -> Records:
        return Records.join([piece.load() for piece in self.pieces])

    def part(self, start: int, stop: int) -> "Bin":
        part = Bin()
        for piece in self.pieces:
            picks: Any = piece.picks[max(start, 0) : max(stop, 0)]
            part.pieces += [piece._replace(picks=picks)] if len(picks) else []
            start, stop = start - len(piece.picks), stop - len(piece.picks)
        return part


class Spool:
    def __init__(self, disk: _Disk | None) -> None:
        self.disk = disk
        self.bins: dict[int, Bin] = defaultdict(Bin)

    def add(self, number: int, records: Records, picks: np.ndarray) -> None:
        """Appends some rising rows of some records to a bin."""
        if not len(picks):
            return
        piece: _Held | _Stored = _Held(records, picks)
        if self.disk is not None:
            points, rows = piece.load()
            points_at, rows_at = self.disk.append(points), None if rows is None else self.disk.append(rows)
            piece = _Stored(self.disk, points.dtype, points_at, rows_at, range(len(picks)))
        self.bins[number].pieces.append(piece)

    def parts(self, counts: Iterable[tuple[int, int]]) -> Iterator[Bin]:
        """For each bin's number and count, that many more points of the bin."""
        taken: dict[int, int] = defaultdict(int)
        for number, count in counts:
            yield self.bins[number].part(taken[number], taken[number] + count)
            taken[number] += count


@contextmanager
def open_spool(points: int, scratch: Scratch | None) -> Iterator[Spool]:
    """A spool for this many points. Without a place for temporary files, it is always in memory."""
    if scratch is None or (points <= IN_MEMORY and not scratch.shared):
        yield Spool(None)
        return
    import tempfile

    with _explained():
        create = tempfile.NamedTemporaryFile if scratch.shared else tempfile.TemporaryFile
        file = create(prefix=".pcacodec-", dir=scratch.folder)
    try:
        yield Spool(_Disk(file))
    finally:
        with suppress(OSError):  # a full disk fails the last flush again
            file.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write a temporary file for the points: {error.strerror}") from error
