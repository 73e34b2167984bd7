"""Prints the CPU time of the build in a folder over that of the installed one. It judges nothing: machines are noisy.

compare_speed.py FOLDER
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pcacodec

CLOUD = Path(__file__).resolve().parents[1] / "tests" / "corpus" / "format_1" / "large-default.pcac"
OPTIONS = {"default": {}, "lossless": {"lossless": True}}
ROUNDS = 5


def timed(task: Callable) -> tuple[float, object]:
    start = time.process_time()
    result = task()
    return time.process_time() - start, result


def measure() -> dict[str, float]:
    cloud, times = pcacodec.decode(CLOUD), {}
    for name, options in OPTIONS.items():
        times[f"encode, {name}"], stream = timed(partial(pcacodec.encode, cloud, threads=1, **options))
        times[f"decode, {name}"], _ = timed(partial(pcacodec.decode, stream, threads=1))
    return times


def measure_in_process(environment: dict[str, str]) -> dict[str, float]:
    return json.loads(subprocess.check_output([sys.executable, __file__], env=os.environ | environment))


def compare(folder: str) -> None:
    """The builds take turns, and each one's best time counts."""
    rounds = [(measure_in_process({}), measure_in_process({"PYTHONPATH": folder})) for _ in range(ROUNDS)]
    for task in rounds[0][0]:
        installed = min(times[task] for times, _ in rounds)
        other = min(times[task] for _, times in rounds)
        print(f"{task:20} {other:5.2f} s / {installed:5.2f} s = {other / installed:.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        compare(sys.argv[1])
    else:
        print(json.dumps(measure()))
