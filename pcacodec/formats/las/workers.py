"""Processes that run LASzip.

It cannot run in ours. Damaged data can crash it, and its binding holds the GIL, so threads would not make it faster.
"""

import errno
import marshal
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice

import laszip

from pcacodec.errors import PcacodecError
from pcacodec.formats.las import laszip_worker
from pcacodec.system.workers import allowed_cores

MAX_WORKERS = 8  # more would wait for the one process that takes their points
# Exit statuses. Those of a crash are a bad address and a stack overflow, by POSIX signal and by Windows code.
CRASHED = (-signal.SIGSEGV, -getattr(signal, "SIGBUS", signal.SIGSEGV), 0xC0000005, 0xC00000FD)
KILLED = -9  # as the kernel does when memory runs out

Task = tuple  # the name of a function in laszip_worker, and its arguments


def run(tasks: Iterable[Task], rejection: PcacodecError) -> Iterator[bytes]:
    """The pieces that the tasks yield, in order. `rejection` is raised if LASzip cannot take a task's data."""
    tasks = iter(tasks)
    first_tasks = list(islice(tasks, min(allowed_cores(), MAX_WORKERS)))
    with ExitStack() as cleanup:
        busy = deque(cleanup.enter_context(_Worker(rejection)) for _ in first_tasks)
        for worker, task in zip(busy, first_tasks, strict=True):
            worker.send(task)
        # A worker gets a task only when its last answer has been taken, so no pipe can fill from both ends.
        while busy:
            worker = busy.popleft()
            while (piece := worker.receive()) is not None:
                yield piece
            if (next_task := next(tasks, None)) is not None:
                worker.send(next_task)
                busy.append(worker)


class _Worker:
    def __init__(self, rejection: PcacodecError) -> None:
        self.rejection = rejection
        packages = os.path.dirname(os.path.dirname(laszip.__file__))
        command = [sys.executable, "-S", "-P", laszip_worker.__file__, packages]
        try:
            # In a session of its own, Ctrl-C does not reach it. It ends when we close its input.
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.ENOMEM):
                raise MemoryError("cannot start a process for LASzip") from error
            raise
        assert self.process.stdin is not None and self.process.stdout is not None
        self.tasks, self.answers = self.process.stdin, self.process.stdout

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        with suppress(OSError):  # a task may be half sent
            self.tasks.close()
        self.answers.close()
        self.process.wait()

    def send(self, task: Task) -> None:
        try:
            marshal.dump(task, self.tasks)
            self.tasks.flush()
        except OSError:
            raise self._failure() from None

    def receive(self) -> bytes | None:
        try:
            return marshal.load(self.answers)
        except EOFError:
            raise self._failure() from None

    def _failure(self) -> BaseException:
        status = self.process.wait()
        if status == laszip_worker.REJECTED or status in CRASHED:
            return self.rejection
        if status in (laszip_worker.OUT_OF_MEMORY, KILLED):
            return MemoryError("LASzip ran out of memory")
        return PcacodecError(f"the process that runs LASzip ended with status {status}")
