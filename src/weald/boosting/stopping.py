"""Learn from rows that were left out how long to boost, and how far to trust the scores."""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weald.boosting.booster import Booster, threads_worth
from weald.engine.threads import parallel_map
from weald.forest.fitting import Fit
from weald.options.table import Settings

# Boosting stops once this much learning rate is spent without lowering the loss by this share.
_PATIENCE, _LEAST_PROGRESS = 2.0, 1e-4
_NO_LOSS = 1e-6  # A share of the first. Classes that are told apart could be made surer for ever.
_FEWEST_IDLE_ROUNDS, _IDLE_SHARE = 10, 0.2
# Fixed steps, so that the last bits of an exponential have no say.
_SHRINKAGES = np.arange(20, 5, -1) / 20


class Stopping(NamedTuple):
    """How long to boost, as it suited models of `n_rows` rows at this learning rate."""

    n_rounds: int
    shrinkage: float
    """The share that is kept of the scores' distance from the classes' frequencies."""
    rate: float
    n_rows: float

    def rounds_for(self, settings: Settings, n_rows: int) -> int:
        """The rounds for another fit. A lower rate takes more, and more rows bear more."""
        rounds = self.n_rounds * self.rate / settings.learning_rate
        return min(max(1, round(rounds * math.sqrt(n_rows / self.n_rows))), settings.n_trees)


class Trial(NamedTuple):
    booster: Booster
    watched: np.ndarray
    losses: list[float]
    """The loss on the `watched` rows after each round."""


def run_trials(
    tasks: Sequence[tuple[Fit, np.ndarray, np.ndarray]], threads: int, known: Stopping | None = None
) -> list[Trial]:
    """Boost on each task's first mask of rows, until its second gains no more or as is `known`.

    Trials run side by side, as they gain far more by a thread each than by sharing threads.
    """
    cancelled = threading.Event()
    own = threads_worth(tasks[0][0], max(1, threads // len(tasks))) if tasks else 1

    def run(task: tuple[Fit, np.ndarray, np.ndarray]) -> Trial:
        fit, training, watched = task
        trial, settings = Trial(Booster(fit, training, own, watched), watched, []), fit.settings
        most = known.rounds_for(settings, int(training.sum())) if known else settings.n_trees
        patience = max(_FEWEST_IDLE_ROUNDS, _PATIENCE / settings.learning_rate)
        best, least = 0, math.inf
        for n_rounds in range(1, most + 1):
            loss = trial.booster.add_rounds(1).watched_loss()
            trial.losses.append(max(loss, _NO_LOSS * trial.losses[0]) if trial.losses else loss)
            if trial.losses[-1] < least * (1 - _LEAST_PROGRESS):
                best, least = n_rounds, trial.losses[-1]
            is_idle = n_rounds - best >= max(patience, _IDLE_SHARE * best)
            if cancelled.is_set() or (is_idle and not known):
                break
        return trial

    return parallel_map(run, tasks, threads // own, cancel=cancelled.set)


def judged(fit: Fit, trials: Sequence[Trial], threads: int) -> tuple[Stopping, np.ndarray]:
    """What suits all the trials best, and the scores that it gives their watched rows."""
    longest = max(len(trial.losses) for trial in trials)
    losses = sum(np.pad(each.losses, (0, longest - len(each.losses)), "edge") for each in trials)
    n_rounds = 1 + int(np.argmax(losses <= np.min(losses) * (1 + _LEAST_PROGRESS)))
    priors, steps = watched_scores(fit, trials, n_rounds, threads)
    shrinkage = _best_shrinkage(fit, priors, steps) if fit.link.is_of_odds else 1.0
    n_rows = float(np.mean([trial.booster.n_rows for trial in trials]))
    stopping = Stopping(n_rounds, shrinkage, fit.settings.learning_rate, n_rows)
    return stopping, priors + shrinkage * steps


def watched_scores(
    fit: Fit, trials: Sequence[Trial], n_rounds: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The scores before any tree, and what the trees add. NaN in rows that none watched."""
    priors, steps = np.full((2, len(fit.data.matrix), len(trials[0].booster.prior)), np.nan)
    for booster, watched, _ in trials:
        priors[watched] = booster.prior
        steps[watched] = booster.scores(watched, n_rounds, threads) - booster.prior
    return priors, steps


def _best_shrinkage(fit: Fit, priors: np.ndarray, steps: np.ndarray) -> float:
    """How much of the scores to keep. Boosting goes on improving after it has got too sure."""
    rows = np.flatnonzero(~np.isnan(steps[:, 0]))
    priors, steps, labels = priors[rows], steps[rows], fit.data.target.observed[rows]
    weights = None if fit.data.weights is None else fit.data.weights[rows]

    def log_loss(shrinkage: float) -> np.float32:
        shares = fit.link.predictions(priors + shrinkage * steps)[np.arange(len(rows)), labels]
        return np.float32(np.average(-np.log(shares + 1e-300), weights=weights))

    return float(min(_SHRINKAGES, key=log_loss))
