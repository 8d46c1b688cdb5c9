"""Three ways to add up the moves that a shuffle causes. Each adds to arrays that it is given."""

import numpy as np

from weald.engine.extensions.spans import Floats, Longs, tail
from weald.engine.jit import inline, lean_kernel
from weald.engine.prediction.descent import BATCH, add_leaf
from weald.engine.prediction.ensemble import Packed
from weald.engine.prediction.out_of_bag import leaf_loss
from weald.importance.moves import Moves


class _Values(Moves):
    n_repeats: int
    n_rows: int
    changes: Floats


def value_tally(changes_out: np.ndarray) -> Moves:
    """A tally of the change in the trees' summed values, as `(columns, repeats, rows, values)`."""
    _, n_repeats, n_rows, _ = changes_out.shape
    return _Values.allocate(
        BATCH, add=_add_values, n_repeats=n_repeats, n_rows=n_rows, changes=changes_out
    )


@lean_kernel
def _add_values(moves: _Values, forest: Packed) -> None:
    values = forest.values[moves.tree]
    first = (moves.column * moves.n_repeats + moves.repeat) * moves.n_rows
    for move in range(moves.count):
        changes = tail(moves.changes, (first + moves.rows[move]) * forest.width)
        add_leaf(forest, values, moves.new[move], 1.0, changes)
        add_leaf(forest, values, moves.old[move], -1.0, changes)


class _Losses(Moves):
    n_repeats: int
    n_outputs: int
    truths: Floats
    rises: Floats


def loss_tally(truths: np.ndarray, rises_out: np.ndarray) -> Moves:
    """A tally of the rise in the trees' mistakes or squared errors, as `(columns, repeats)`."""
    sizes = {"n_repeats": rises_out.shape[1], "n_outputs": truths.shape[1]}
    return _Losses.allocate(BATCH, add=_add_losses, truths=truths, rises=rises_out, **sizes)


@lean_kernel
def _add_losses(moves: _Losses, forest: Packed) -> None:
    values, rise = forest.values[moves.tree], 0.0
    for move in range(moves.count):
        truth = tail(moves.truths, moves.rows[move] * moves.n_outputs)
        rise += leaf_loss(forest, values, moves.new[move], truth)
        rise -= leaf_loss(forest, values, moves.old[move], truth)
    moves.rises[moves.column * moves.n_repeats + moves.repeat] += rise


class _Squares(Moves):
    truths: Floats
    weights: Floats
    blocks: Longs
    n_blocks: int
    rises: Floats
    totals: Floats


def square_tally(
    truths: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    rises_out: np.ndarray,
    totals_out: np.ndarray,
) -> Moves:
    """A tally of the weighted rise in squared error, as `(columns, blocks of rows)` and totals.

    `truths` has a column for each of a leaf's values, so that classes get their Brier score.
    """
    rows = {"truths": truths, "weights": weights, "blocks": blocks, "n_blocks": rises_out.shape[1]}
    return _Squares.allocate(BATCH, add=_add_squares, rises=rises_out, totals=totals_out, **rows)


@lean_kernel
def _add_squares(moves: _Squares, forest: Packed) -> None:
    values, total = forest.values[moves.tree], 0.0
    rises = tail(moves.rises, moves.column * moves.n_blocks)
    for move in range(moves.count):
        row = moves.rows[move]
        truth = tail(moves.truths, row * forest.width)
        old = _squared_error(forest, values, moves.old[move], truth)
        rise = moves.weights[row] * (_squared_error(forest, values, moves.new[move], truth) - old)
        rises[moves.blocks[row]] += rise
        total += rise
    moves.totals[moves.column] += total


@inline
def _squared_error(forest: Packed, values: Floats, payload: int, truth: Floats) -> float:
    if payload < forest.n_classes:
        return 2 - 2 * truth[payload]
    leaf, error = tail(values, (payload - forest.n_classes) * forest.width), 0.0
    for part in range(forest.width):
        error += (leaf[part] - truth[part]) ** 2
    return error
