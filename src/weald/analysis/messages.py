"""Names as messages show them."""

from collections.abc import Collection


def listed(names: Collection[str], most: int = 20) -> str:
    return ", ".join(map(repr, list(names)[:most])) + (", ..." if len(names) > most else "")
