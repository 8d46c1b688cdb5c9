"""What the reports say that is particular to a task."""

from weald.report.words import classes, numbers, presence
from weald.report.words.words import Words

_WORDS = {each.task.name: each for each in (numbers.WORDS, classes.WORDS, presence.WORDS)}


def words_for(task: str) -> Words:
    return _WORDS[task]
