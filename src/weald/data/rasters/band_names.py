"""Which bands of two rasters are the same, going by their descriptions."""

import re
from collections.abc import Sequence

from weald.descriptions import band_key

_FILE = re.compile(r"\.[a-z][a-z0-9]{1,4}(?= |$)", re.IGNORECASE)
_WORD = re.compile(r"\d{4}-\d\d(?:-\d\d)?|[^\W_]+")


def are_files(descriptions: Sequence[str]) -> bool:
    """Whether the bands are described by the names of their files."""
    return len(descriptions) > 1 and all(map(_FILE.search, descriptions))


def band_keys(descriptions: Sequence[str]) -> list[str]:
    """A key for each band. Files' names also name the scene, so only what differs counts."""
    if not are_files(descriptions):
        return list(map(band_key, descriptions))
    words = [_WORD.findall(_FILE.sub("", each)) for each in descriptions]
    start = _shared_start(words)
    end = _shared_start([each[start:][::-1] for each in words])
    return [band_key(" ".join(each[start : len(each) - end])) for each in words]


def _shared_start(names: list[list[str]]) -> int:
    """How many words all begin with. Each keeps one."""
    most = max(0, min(map(len, names)) - 1)
    return next((at for at in range(most) if len({name[at] for name in names}) > 1), most)
