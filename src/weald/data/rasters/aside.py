"""Threads for calls that wait on a server. Ctrl-C need not wait for them, and they log nothing."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

_NAME = "weald-remote"
_SECONDS_DEAF = 0.2
# By process, the inboxes of idle threads. They are used again, since each keeps its connections.
_idle: dict[int, list[SimpleQueue]] = {}


def run_aside(work: Callable[[], Result]) -> Result:
    """Return what `work` gives on another thread. After Ctrl-C, leave it to end unheard."""
    idle = _idle.setdefault(os.getpid(), [])
    try:
        inbox = idle.pop()
    except IndexError:
        _mute_rasterio()
        threading.Thread(None, _serve, _NAME, [inbox := SimpleQueue()], daemon=True).start()
    result: Future[Result] = Future()
    inbox.put((work, result))
    while not wait([result], _SECONDS_DEAF).done:
        if _is_stopping():
            raise KeyboardInterrupt
    idle.append(inbox)
    return result.result()


def _serve(inbox: SimpleQueue) -> None:
    while True:
        _settle(*inbox.get())


def _settle(work: Callable[[], Any], result: Future) -> None:
    try:
        result.set_result(work())
    except BaseException as error:
        result.set_exception(error)


def _is_stopping() -> bool:
    """Whether weald's main thread has had Ctrl-C, and now waits for its other threads to end."""
    error: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
    error = error[1] if isinstance(error, tuple) else error  # Before Python 3.12
    if not (isinstance(error, KeyboardInterrupt) and error.__traceback__):
        return False
    return error.__traceback__.tb_frame.f_globals.get("__name__", "").startswith("weald.")


def _mute_rasterio() -> None:
    """Drop rasterio's log on these threads, as it quotes whole addresses and servers' replies."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] == "rasterio":
            logging.getLogger(name).addFilter(_is_from_elsewhere)


def _is_from_elsewhere(_: logging.LogRecord) -> bool:
    return threading.current_thread().name != _NAME
