"""Runs the real program, as a user would."""

import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "pcacodec"]

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links and limits")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's unnamed files, /proc or /dev/full")


def run(*arguments, status=0, env=None, command=COMMAND, **how):
    """The finished process, with stderr as a list of lines."""
    how = {"stdout": subprocess.PIPE} | ({} if "input" in how else {"stdin": subprocess.DEVNULL}) | how
    arguments = [*command, *map(str, arguments)]
    done = subprocess.run(arguments, stderr=subprocess.PIPE, env=_environment(env), timeout=120, **how)
    done.stderr = done.stderr.decode().splitlines()
    assert done.returncode == status, done.stderr
    return done


def refusal(*arguments, **how):
    """The one line with which the program fails, having left the working folder as it was."""
    before = contents()
    (line,) = run(*arguments, status=1, **how).stderr
    assert line.startswith("pcacodec: ")
    assert contents() == before
    return line


def tables(done):
    """The cells of each Markdown table that the program printed, without its head."""
    blocks = [block.splitlines() for block in done.stdout.decode().split("\n\n") if block.startswith("|")]
    return [[[cell.strip() for cell in line.split("|")[1:-1]] for line in block[2:]] for block in blocks]


def after(setup):
    """A command that runs these Python statements, and then the program."""
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # background jobs ignore it
    return [sys.executable, "-c", f"{heed}\n{setup}\nfrom pcacodec.cli.main import main\nmain()"]


def upon(event, text, action):
    """Python statements that do `action` at each audit event of this kind whose arguments hold `text`.

    That puts a fault at an exact moment of a job, with no race.
    """
    hook = f"lambda event, arguments: event == {event!r} and {text!r} in str(arguments) and {action}"
    return f"import os, sys, time; sys.addaudithook({hook})"


def contents(folder="."):
    """Every file under the folder, hidden ones too."""
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    found = {}
    for path in filter(os.path.isfile, paths):
        with open(path, "rb") as file:
            found[os.path.relpath(path, folder).replace(os.sep, "/")] = file.read()
    return found


def _environment(extra=None):
    unusual = ("PCACODEC_MODEL", "PYTHONUNBUFFERED")
    return {name: value for name, value in os.environ.items() if name not in unusual} | (extra or {})
