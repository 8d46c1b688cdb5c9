"""Arguments in, exit status out."""

from weald.cli.commands import main

__all__ = ["main"]
