"""Ending in order under a limit on memory, which a program may arrange and a library may not.

When an allocation is refused, OpenBLAS, the dynamic loader and libraries in C++ or Rust print their own complaint and
end the process. Nothing inside the process can catch that, so the work is done in a child.
"""

import ctypes
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from pcacodec.system.failures import is_bug, is_out_of_memory
from pcacodec.system.signals import SIGNAL_STATUS_BASE, STOP_SIGNALS
from pcacodec.system.watchdogs import abort_when_spinning, exit_when_starved, stop_watchdog

STDERR = 2
PR_SET_PDEATHSIG = 1  # from linux/prctl.h
# How a child that ran out of memory ends: by these signals, or with the status of OpenBLAS or of the loader.
OUT_OF_MEMORY_CODES = (-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS, 1, 127)
FAILED_IN_ORDER = 99  # the child's own status 1, told apart from OpenBLAS's


def supervise(program: Callable[[], int]) -> int:
    """The exit status of `program`, run in a child process. Raises MemoryError if the child ran out of memory."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, there would be no status to wait for
    with open(os.memfd_create("complaints"), "rb") as complaints:
        child = os.fork()
        if child == 0:
            _run_child(program, complaints.fileno())
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _frame: os.kill(child, number))
        abort_when_spinning(child)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        stop_watchdog()
        if code == 0 and sys.stderr:
            complaints.seek(0)
            sys.stderr.buffer.write(complaints.read())  # they were only warnings
    if code in OUT_OF_MEMORY_CODES:
        raise MemoryError
    if code < 0:
        return SIGNAL_STATUS_BASE - code
    return 1 if code == FAILED_IN_ORDER else code


def _run_child(program: Callable[[], int], complaints: int) -> NoReturn:
    code = 1
    try:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
        _divert_complaints(complaints)
        exit_when_starved()
        os.register_at_fork(after_in_child=exit_when_starved)
        status = program()
        code = FAILED_IN_ORDER if status == 1 else status
    except BaseException as error:
        if is_bug(error):
            traceback.print_exc()
            code = FAILED_IN_ORDER
    finally:
        for stream in sys.stdout, sys.stderr:
            with suppress(Exception):
                stream.flush()
        os._exit(code)


def _divert_complaints(complaints: int) -> None:
    """Only what is written to sys.stderr on purpose still reaches the user at once."""
    if sys.stderr:
        sys.stderr = open(os.dup(STDERR), "w", encoding=sys.stderr.encoding, errors=sys.stderr.errors)  # noqa: SIM115
    os.dup2(complaints, STDERR)
    logging.basicConfig(stream=sys.__stderr__)
    logging.captureWarnings(True)
    # Only the interpreter's own reports come here, such as CPython 3.11's after a bytearray could not be allocated.
    sys.excepthook = lambda _kind, error, _trace: print(repr(error), file=sys.__stderr__)
    # A thread that dies of an error leaves others waiting for it for ever.
    threading.excepthook = lambda event: _end_if_out_of_memory(event.exc_value)
    sys.unraisablehook = lambda event: _end_if_out_of_memory(event.exc_value)


def _end_if_out_of_memory(error: BaseException | None) -> None:
    if error and is_out_of_memory(error):
        os._exit(1)
    traceback.print_exception(error)
