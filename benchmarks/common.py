"""Runs whole processes, and measures their time and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Outcome(NamedTuple):
    seconds: float
    peak: int  # resident bytes
    output: str


def run(*arguments, status=0):
    """Python with these arguments. Call it from a small process: a child's peak starts at ours."""
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=out, stderr=errors, cwd=ROOT
        )
        _, code, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        assert os.waitstatus_to_exitcode(code) == status, errors.read()[-3000:]
        return Outcome(seconds, usage.ru_maxrss * 1024, out.read())


def unetspec(*arguments, status=0):
    return run("-m", "unetspec", *arguments, status=status)


def interleaved(contenders, rounds):
    """Each function's median result, taking turns so that a noisy machine hits all alike."""
    results = [[function() for function in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, map(median, zip(*results, strict=True)), strict=True))
