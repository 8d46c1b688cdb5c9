"""Distinct column names for formats that ignore letter case or limit length."""

from collections.abc import Iterator
from itertools import count

MAX_GEOPACKAGE_FIELDS = 1998


def fitted_names(names: list[str], max_bytes: int | None) -> list[str]:
    """Change as few names as possible. In a clash the later column, a result, keeps its name."""
    fitted: dict[str, str] = {}
    taken: set[str] = set()
    for name in reversed(names):
        if next(_candidates(name, max_bytes)) == name and name.lower() not in taken:
            fitted[name] = name
            taken.add(name.lower())
    for name in names:
        if name not in fitted:
            fitted[name] = next(c for c in _candidates(name, max_bytes) if c.lower() not in taken)
            taken.add(fitted[name].lower())
    return [fitted[name] for name in names]


def _candidates(name: str, max_bytes: int | None) -> Iterator[str]:
    def cut(start: str, ending: str = "") -> str:
        if max_bytes is None:
            return start + ending
        room = max_bytes - len(ending.encode())
        return start.encode()[:room].decode(errors="ignore").replace(":", "_").strip() + ending

    # A short last word is what tells PREDICTED_P05 from PREDICTED_P95.
    start, _, last = name.rpartition("_")
    if start and last.isascii() and last.isalnum() and len(last) <= 5:
        yield cut(start, f"_{last}")
    yield cut(name) or "column"
    for number in count(1):
        yield cut(name, f"_{number}")
