import io

from rich.console import Console

from weald import progress
from weald.report.progress import showing_progress


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_a_log_hears_nothing_of_quick_steps_and_once_of_compiling(capsys):
    with showing_progress():
        with progress.step("Mapping", 10) as advance:
            advance(5)
        for _ in range(3):
            with progress.step("Compiling (first run only)"):
                pass
    assert capsys.readouterr() == ("", "Compiling (first run only)\n")


def test_a_log_gets_the_remaining_time_early_and_then_seldom(capsys):
    clock = Clock()
    with showing_progress(clock=clock), progress.step("Mapping [red]", 80) as advance:
        for _ in range(80):
            clock.now += 1
            advance(1)
    assert capsys.readouterr().err.splitlines() == [
        "Mapping [red]: 2%, about 78 s left",
        "Mapping [red]: 40%, about 48 s left",
        "Mapping [red]: 78%, about 18 s left",
    ]


def test_a_terminal_gets_a_bar_with_the_remaining_time_after_one_unit():
    clock, screen = Clock(), io.StringIO()
    console = Console(file=screen, force_terminal=True, force_interactive=True, width=100)
    with showing_progress(console, clock), progress.step("Mapping [red]", 100) as advance:
        clock.now += 6
        advance(1)
        with progress.step("Opening a step redraws the bars"):
            pass
    assert "Mapping [red]" in screen.getvalue()
    assert "1%, about 10 min left" in screen.getvalue()
