"""Run whole processes, as a user would."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.timing import best_time

ROOT = Path(__file__).resolve().parents[1]
Command = Sequence[object]

_ENOUGH_SECONDS = 3.0
# An installed package has its bytecode, so the warm-up must be free to write it.
_SETTINGS = {"PYTHONDONTWRITEBYTECODE": "", "PROJ_NETWORK": "OFF"}


def weald_command(*words: object, threads: int) -> Command:
    return [sys.executable, "-m", "weald", *words, "--threads", threads, "--overwrite"]


def peer_command(script: str, *words: object, python: object = sys.executable) -> Command:
    return [python, "-m", f"benchmarks.peers.{script}", *words]


def execute(command: Command) -> None:
    with _start(command) as process:
        _finish(process)


def process_time(command: Command, warm_up: Command | None = None) -> float:
    """The least wall time. `warm_up` is the same work on a small input, and compiles."""
    if warm_up is not None:
        execute(warm_up)
    return best_time(lambda: execute(command), _ENOUGH_SECONDS)[0]


def peak_memory(command: Command) -> float:
    """In MiB. Polled, since getrusage would count the parent's peak as the child's."""
    peak = 0
    with _start(command) as process:
        with contextlib.suppress(psutil.NoSuchProcess):
            watched = psutil.Process(process.pid)
            while process.poll() is None:
                peak = max(peak, watched.memory_info().rss)
                time.sleep(0.005)
        _finish(process)
    return peak / 2**20


def _start(command: Command) -> subprocess.Popen[str]:
    return subprocess.Popen(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | _SETTINGS,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def _finish(process: subprocess.Popen[str]) -> None:
    _, complaint = process.communicate()
    if process.returncode:
        raise ChildProcessError(f"{process.args!r} failed:\n{complaint}")
