"""The errors and warnings that weald addresses to its users."""

from collections.abc import Collection


class WealdError(ValueError):
    """A mistake in the input or the options. The message names the cause and the remedy."""


class WealdWarning(UserWarning):
    """Something that the user should know about a run that went ahead."""


def listed(names: Collection[str], most: int = 20) -> str:
    """Names as a message shows them."""
    return ", ".join(map(repr, list(names)[:most])) + (", ..." if len(names) > most else "")
