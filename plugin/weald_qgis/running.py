"""Run the weald command of another Python environment. This needs no QGIS."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Callable, Iterator, Mapping

from .description import Refusal

# QGIS points these at its own Python and libraries, whose versions are not weald's.
_QGIS_OWN = ("PYTHON", "PROJ_", "GDAL_", "OGR_", "CPL_", "GEOTIFF_", "QT_", "QGIS_", "DYLD_")
# These say how the user reaches a server, whichever GDAL reads them.
_USERS_OWN = ("GDAL_HTTP", "GDAL_PROXY_", "GDAL_CURL_", "CPL_AWS_", "CPL_VSIL_CURL_")
_SECONDS_TO_TIDY = 15


def find_program(environment: str) -> Path:
    """The command in an environment's folder. Its folder of scripts, or the command, do too."""
    setting = "Settings > Options > Processing > Providers > weald"
    if not environment.strip():
        raise Refusal(f"Name the folder of the Python environment that has weald, under {setting}.")
    given = Path(environment.strip().strip('"')).expanduser().absolute()
    folder = given.parent if given.is_file() else given
    scripts, name = ("Scripts", "weald.exe") if os.name == "nt" else ("bin", "weald")
    for program in (folder / scripts / name, folder / name):
        if program.is_file():
            return program
    raise Refusal(
        f"There is no {folder / scripts / name}. Install weald in that environment, or name "
        f"another under {setting}."
    )


def variables_for(program: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment for weald: that of QGIS, less what leads to QGIS's own libraries."""
    kept = {
        name: value
        for name, value in inherited.items()
        if name.startswith(_USERS_OWN) or not name.startswith(_QGIS_OWN)
    }
    folders = list(filter(None, kept.get("PATH", "").split(os.pathsep)))
    if root := kept.get("OSGEO4W_ROOT"):  # Windows looks for libraries on the PATH too.
        folders = [each for each in folders if Path(root) not in Path(each).parents]
    own = [program.parent, program.parents[1] / "Library" / "bin"]  # The second is conda's.
    path = os.pathsep.join([*(str(each) for each in own if each.is_dir()), *folders])
    return {**kept, "PATH": path, "PYTHONIOENCODING": "utf-8", "WEALD_EVENTS": "1"}


def run(program: Path, words: list[str], is_cancelled: Callable[[], bool]) -> Iterator[dict]:
    """Yield weald's events, each line that it prints, and last its exit status.

    A cancelled run has time to clear away its drafts, and is then killed.
    """
    try:
        process = subprocess.Popen(
            [str(program), *words],
            env=variables_for(program, os.environ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise Refusal(f"Cannot start {program}: {error.strerror}. Install weald again.") from None
    events: queue.Queue[dict] = queue.Queue()
    hang_up = threading.Event()
    readers = [
        threading.Thread(target=_read, args=[stream, parse, events, hang_up], daemon=True)
        for stream, parse in [(process.stdout, _printed), (process.stderr, _event)]
    ]
    for reader in readers:
        reader.start()
    try:
        while (any(each.is_alive() for each in readers) or events.qsize()) and not is_cancelled():
            with suppress(queue.Empty):
                yield events.get(timeout=0.1)
    finally:
        hang_up.set()
        try:
            process.wait(_SECONDS_TO_TIDY)
        except subprocess.TimeoutExpired:
            process.kill()
    yield {"status": process.wait()}


def _read(
    stream: IO[bytes], parse: Callable[[str], dict], events: queue.Queue, hang_up: threading.Event
) -> None:
    """Queue a stream's lines until told to hang up. weald stops once it finds that closed."""
    with stream:
        for line in stream:
            if hang_up.is_set():
                return
            events.put(parse(line.decode(errors="replace").rstrip()))


def _printed(line: str) -> dict[str, Any]:
    return {"printed": line}


def _event(line: str) -> dict[str, Any]:
    """The event in a line. Plain text, from a library, a crash or a usage error, is an aside."""
    with suppress(ValueError):
        if isinstance(event := json.loads(line), dict):
            return event
    return {"aside": line}
