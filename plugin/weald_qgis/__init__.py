"""weald's commands in the Processing Toolbox of QGIS."""

from typing import Any


def classFactory(interface: Any) -> Any:
    from .provider import Plugin

    return Plugin()
