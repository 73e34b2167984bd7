"""What the commands say. It all goes to stderr, which leaves stdout for data and reports."""

import re
import sys

QUIET, NORMAL, VERBOSE = -1, 0, 1

verbosity = NORMAL  # each -v adds one, each -q takes one away
flags: dict[str, str] = {}  # the running command's flag for each of the library's argument names

ARGUMENT_NAME = r"(?<![^\s(])`(\w+)`(?![.,:;]?[^\s.,:;)])"  # a word of its own, and so no part of a file's name


def error(text: str) -> None:
    _write(f"pcacodec: {text}", QUIET)


def say(text: str) -> None:
    """A summary or a note: hidden by -q."""
    _write(text, NORMAL)


def detail(text: str) -> None:
    """Shown only with -v."""
    _write(text, VERBOSE)


def with_flags(text: str) -> str:
    """The library names its arguments in backticks. Those that the running command has become its flags."""
    if "`" not in text:
        return text
    return re.sub(ARGUMENT_NAME, lambda found: flags.get(found[1], found[0]), text)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Names come from users' files: their line breaks and terminal escapes are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _write(text: str, level: int) -> None:
    if verbosity >= level and sys.stderr:
        sys.stderr.write(printable(with_flags(text)) + "\n")
        sys.stderr.flush()
