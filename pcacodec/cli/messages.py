"""What the commands say. It all goes to stderr, which leaves stdout for data and reports."""

import sys

from pcacodec.errors import PcacodecError

verbosity = 0  # each -v adds one, each -q takes one away


def error(text: str) -> None:
    _write(f"pcacodec: {text}", -1)


def say(text: str) -> None:
    """A summary or a note: hidden by -q."""
    _write(text, 0)


def detail(text: str) -> None:
    """Shown only with -v."""
    _write(text, 1)


def describe(failure: BaseException) -> str:
    if isinstance(failure, MemoryError):
        return "out of memory"
    if isinstance(failure, OSError) and failure.strerror:
        return f"{failure.filename}: {failure.strerror}" if failure.filename else failure.strerror
    return str(failure) if isinstance(failure, PcacodecError) else f"{type(failure).__name__}: {failure}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Names come from users' files: their line breaks and terminal escapes are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _write(text: str, level: int) -> None:
    if verbosity >= level and sys.stderr:
        sys.stderr.write(printable(text) + "\n")
        sys.stderr.flush()
