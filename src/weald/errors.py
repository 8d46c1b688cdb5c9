"""The errors and warnings that weald addresses to its users."""


class WealdError(ValueError):
    """A mistake in the input or the options. The message names the cause and the remedy."""


class WealdWarning(UserWarning):
    """Something that the user should know about a run that went ahead."""
