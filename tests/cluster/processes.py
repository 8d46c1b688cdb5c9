"""A real scheduler and real workers, each a process on loopback."""

import json
import os
import subprocess
import sys
import time

from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Processes:
    def __init__(self, folder, memory_limit=0):
        self._folder, self._memory_limit, self._started = folder, memory_limit, []
        self._file = folder / "scheduler.json"
        self.workers = {}

    def __enter__(self):
        try:
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", self._file)
            wait_until(lambda: self._file.exists() and self._file.read_bytes().endswith(b"}"))
            self.address = json.loads(self._file.read_bytes())["address"]
            self.client = Client(self.address, set_as_default=False)
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        self._stop()

    def add_workers(self, count, *options, wait=True):
        expected = len(self.workers) + count
        for _ in range(count):
            name = f"worker-{len(self._started)}"
            self.workers[name] = self._start(
                *("worker", self.address, "--name", name, "--nthreads", "1", "--no-nanny"),
                *("--memory-limit", self._memory_limit, "--local-directory", self._folder),
                *options,
            )
        if wait:
            self.client.wait_for_workers(expected, timeout=120)

    def kill_worker(self, name):
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def _start(self, command, *options):
        line = [sys.executable, "-m", "dask", command, *map(str, options), *LOOPBACK]
        with (self._folder / f"{len(self._started)}.log").open("w") as log:
            environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}  # As a nanny sets it.
            self._started.append(subprocess.Popen(line, stdout=log, stderr=log, env=environment))
        return self._started[-1]

    def _stop(self):
        for process in reversed(self._started):
            process.kill()
            process.wait()


def wait_until(is_so, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline, "the cluster never got there"
        time.sleep(0.05)
