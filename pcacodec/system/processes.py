"""Tasks in processes on this machine. Small files spend much of their time in Python, which threads cannot share.

The standard ProcessPoolExecutor does not suit a library. Its processes either run the caller's script again or are
forked amid the caller's threads, and one that dies fails the tasks of all the others.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any, NoReturn

from pcacodec.errors import PcacodecError
from pcacodec.system.address_space import memory_limit
from pcacodec.system.failures import OUT_OF_MEMORY
from pcacodec.system.signals import STOP_SIGNALS, raise_on_signals
from pcacodec.system.tuning import tune_for_coding

SECONDS_BETWEEN_PARENT_CHECKS = 0.2
KILLED = "the process that worked on it was killed, perhaps for want of memory"
# The arguments are the parent's sys.path, so that both import the same pcacodec.
WORKER_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_stdin; serve_stdin()"


class ProcessDied(PcacodecError):
    """A worker process ended while it held a task."""


class ProcessPool(ThreadPoolExecutor):
    """An executor whose threads each hand a task to an idle process, and wait for the result.

    A process that dies fails only its own task, and is replaced. Leaving the pool's context stops the running tasks.
    """

    def __init__(self, count: int, may_fork: bool) -> None:
        """Forking spares each process its imports. Allow it only while this process has a single thread."""
        super().__init__(count)
        self._lock = threading.Lock()  # no process may start once the pool is closing
        self._is_closing = False
        self._processes: list[_Process] = []
        self._idle: SimpleQueue[_Process | None] = SimpleQueue()  # None stands for a process that is yet to start
        forks = may_fork and sys.platform == "linux"
        for _ in range(count):
            self._idle.put(self._start(_ForkedProcess) if forks else None)

    def submit(self, task: Any, /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._run, partial(task, *args, **kwargs))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closing = True
        for process in self._processes:
            process.terminate()
        self.shutdown(cancel_futures=True)
        for process in self._processes:
            _close_pipes(process)
            process.wait()

    def _start(self, start: "Callable[[], _Process]") -> "_Process":
        with self._lock:
            if self._is_closing:
                raise ProcessDied("the job was stopped")
            self._processes.append(start())
            return self._processes[-1]

    def _run(self, task: Callable[[], Any]) -> Any:
        process = self._idle.get()
        try:
            process = process or self._start(_new_interpreter)
            assert process.stdin and process.stdout
            try:
                _send(task, process.stdin)
                result, error = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                _close_pipes(process)
                process = None
                raise ProcessDied(OUT_OF_MEMORY if memory_limit() else KILLED) from None
        finally:
            self._idle.put(process)
        if error:
            raise error
        return result


class _ForkedProcess:
    """A copy of this process that serves tasks, with as much of Popen's interface as the pool uses."""

    def __init__(self) -> None:
        child_reads, parent_writes = os.pipe()
        parent_reads, child_writes = os.pipe()
        # Python would lose a signal that reached the child before it had set its own handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _heed_only_sigterm()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if self.pid == 0:
            _serve(child_reads, child_writes)
        os.close(child_reads)
        os.close(child_writes)
        self.stdin: IO[bytes] = os.fdopen(parent_writes, "wb")
        self.stdout: IO[bytes] = os.fdopen(parent_reads, "rb")

    def terminate(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)

    def wait(self) -> None:
        with suppress(ChildProcessError):  # where SIGCHLD is ignored, nothing is left to wait for
            os.waitpid(self.pid, 0)


_Process = subprocess.Popen[bytes] | _ForkedProcess


def _new_interpreter() -> _Process:
    arguments = [sys.executable, "-c", WORKER_PROGRAM, *map(str, sys.path)]
    return subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _send(value: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _close_pipes(process: _Process) -> None:
    for pipe in process.stdin, process.stdout:
        with suppress(OSError):
            assert pipe
            pipe.close()


# What follows runs in the worker processes.


def serve_stdin() -> NoReturn:
    _heed_only_sigterm()
    tune_for_coding()
    results = os.dup(sys.stdout.fileno())
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing that a library prints may join the results
    _serve(sys.stdin.fileno(), results)


def _heed_only_sigterm() -> None:
    """The parent hears Ctrl-C too, and passes it on as SIGTERM."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)


def _serve(task_pipe: int, result_pipe: int) -> NoReturn:
    """Runs tasks until the pipe closes or a signal stops it. It never returns into the code of a forked parent."""
    try:
        threading.Thread(target=_stop_with_parent, args=(os.getppid(),), daemon=True).start()
        with open(task_pipe, "rb") as tasks, open(result_pipe, "wb") as results:
            while tasks.peek():
                _send(_run_next(tasks), results)
    finally:
        os._exit(0)


def _run_next(tasks: IO[bytes]) -> tuple[Any, Exception | None]:
    """An idle process may die at once. A busy one first removes what it was writing."""
    try:
        with raise_on_signals():
            return pickle.load(tasks)(), None
    except Exception as error:
        return None, error


def _stop_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(SECONDS_BETWEEN_PARENT_CHECKS)
    os.kill(os.getpid(), signal.SIGTERM)
