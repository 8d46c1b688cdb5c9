"""A generated table of any size, with its rows sorted by class, and forests to compare on it."""

import dask.array as da
import numpy as np

import weald

CLASSES, DIMENSIONS, BLOBS = 4, 8, 6
CENTRES = np.random.default_rng(0).normal(0, 1.2, (CLASSES, BLOBS, DIMENSIONS))


def rows_of(labels, n_columns, seed):
    """Each class is a mixture of blobs in a few dimensions, each of which many columns measure."""
    random = np.random.default_rng(seed)
    centres = CENTRES[labels, random.integers(BLOBS, size=len(labels))]
    rows = random.random((len(labels), n_columns // DIMENSIONS, DIMENSIONS), np.float32)
    rows += random.normal(centres).astype(np.float32)[:, None]
    return rows.reshape(len(labels), n_columns)


def sample(n_rows, n_columns, seed):
    """The same as a random sample of the table."""
    labels = np.random.default_rng([seed, 1]).integers(CLASSES, size=n_rows)
    return rows_of(labels, n_columns, [seed, 2]), labels


def sorted_table(n_partitions, n_rows, n_columns):
    """Each partition of `n_rows` is made where it is needed, and holds one class."""
    total = n_partitions * n_rows
    labels = da.arange(total, chunks=n_rows) * CLASSES // total
    rows = labels.map_blocks(
        lambda part, block_id=None: rows_of(part, n_columns, block_id[0]),
        new_axis=1,
        chunks=(n_rows, n_columns),
        meta=np.empty((0, 0), np.float32),
    )
    return rows, labels


def forest(n_trees):
    return weald.RandomForestClassifier(n_trees, min_samples_leaf=5, random_state=0)
