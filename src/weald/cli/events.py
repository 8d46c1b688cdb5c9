"""For a program that runs the command: progress and messages as JSON lines on standard error.

That program cancels the run by closing its end. Unlike a signal, this works on Windows without a
console, and it also ends the run if the program dies.
"""

import _thread
import json
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from weald import progress
from weald.version import __version__

EVENTS_VARIABLE = "WEALD_EVENTS"
_SECONDS_APART = 0.2


@dataclass(eq=False)
class _Step:
    label: str
    total: int | None
    done: int = 0


class Events:
    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._counting, self._writing = threading.Lock(), threading.Lock()

    def say(self, kind: str, content: Any) -> None:
        with suppress(OSError):  # The next report of progress will find that nobody listens.
            self._send({kind: content})

    def tell_classes(self, labels: Iterable[Any] | None) -> None:
        """Send the colour that a map gives each class, so that features can be drawn to match."""
        from weald.data.rasters.styles import class_colours
        from weald.schema.labels import category_label

        names = dict(enumerate(map(category_label, labels or ())))
        self.say("colours", {names[code]: rgb for code, rgb in class_colours(names).items()})

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Report the open steps until the block ends, or raise `Cancelled` in it."""
        self.say("version", __version__)
        ended = threading.Event()
        reporter = threading.Thread(target=self._report, args=[ended])
        former = signal.signal(signal.SIGINT, _cancel)
        try:
            reporter.start()
            with progress.listening(self._step):
                yield
        finally:
            ended.set()
            reporter.join()
            signal.signal(signal.SIGINT, former)

    @contextmanager
    def _step(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        def advance(units: int) -> None:
            with self._counting:
                step.done += units

        self._steps.append(step := _Step(label, total))
        try:
            yield advance
        finally:
            self._steps.remove(step)

    def _report(self, ended: threading.Event) -> None:
        try:
            while not ended.wait(_SECONDS_APART):
                self._send({"steps": [vars(step) for step in self._steps.copy()]})
        except OSError:
            _thread.interrupt_main()

    def _send(self, event: dict[str, Any]) -> None:
        with self._writing:
            sys.stderr.write(json.dumps(event) + "\n")
            sys.stderr.flush()


def _cancel(number: int, _: Any) -> None:
    signal.signal(number, signal.SIG_IGN)  # Nothing may interrupt the clearing away.
    raise progress.Cancelled
