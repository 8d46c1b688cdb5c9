"""Shows long steps on standard error: as live bars in a terminal, else as a few lines."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.text import Text

from weald import progress
from weald.report.terminal import literal, make_console

_BAR_AFTER = 0.25
_FIRST_LINE_AFTER = 2.0
_LINE_EVERY = 30.0
_WORTH_A_LINE = 5.0


@contextmanager
def showing_progress(
    console: Console | None = None, clock: Callable[[], float] = time.monotonic
) -> Iterator[None]:
    """Show the steps that are opened in this block."""
    console = console or make_console(stderr=True)
    display = _Bars(console, clock) if console.is_interactive else _Lines(console, clock)
    with progress.listening(display.step):
        yield


def _seconds_left(done: float, total: float, elapsed: float) -> float:
    return elapsed * max(total - done, 0) / done


def _status(done: float, total: float | None, elapsed: float) -> str:
    if not total or not done:
        return _duration(elapsed)
    left = _duration(_seconds_left(done, total, elapsed))
    return f"{min(done / total, 1):.0%}, about {left} left"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class _StatusColumn(ProgressColumn):
    """The time left, from the first report on. Rich's own estimate waits for two."""

    def render(self, task: Task) -> Text:
        return Text(_status(task.completed, task.total, task.elapsed or 0), "dim")


class _Bars(Progress):
    """Bars that are live only while a step is open, so that other output stays intact."""

    def __init__(self, console: Console, clock: Callable[[], float]) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            _StatusColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
            get_time=clock,
        )
        self._opening = threading.Lock()

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(task for task in self.tasks if (task.elapsed or 0) > _BAR_AFTER)

    @contextmanager
    def step(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        with self._opening:
            task = self.add_task(literal(label).plain, total=total)
            self.start()
        try:
            yield lambda done: self.advance(task, done)
        finally:
            with self._opening:
                self.remove_task(task)
                if not self.tasks:
                    self.stop()


class _Lines:
    """Progress for a log. It is silent about quick steps, but says once that it is compiling."""

    def __init__(self, console: Console, clock: Callable[[], float]) -> None:
        self._console, self._clock = console, clock
        self._lock = threading.Lock()
        self._said_compiling = False

    @contextmanager
    def step(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        started, done, due = self._clock(), 0, _FIRST_LINE_AFTER

        def advance(units: int) -> None:
            nonlocal done, due
            with self._lock:
                done += units
                elapsed = self._clock() - started
                if not total or not done or elapsed < due:
                    return
                if _seconds_left(done, total, elapsed) >= _WORTH_A_LINE:
                    due = elapsed + max(_LINE_EVERY, elapsed / 10)
                    self._console.print(literal(f"{label}: {_status(done, total, elapsed)}"))

        with self._lock:
            if label in (progress.COMPILING, progress.COMPILING_ONCE) and not self._said_compiling:
                self._said_compiling = True
                self._console.print(literal(label))
        yield advance
