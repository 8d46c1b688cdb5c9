"""Fit oneDAL's classifier where another environment can read it: ROWS MODEL THREADS."""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearnex.ensemble import RandomForestClassifier


def main(rows: str, model: str, threads: str) -> None:
    training = np.load(rows)
    forest = RandomForestClassifier(random_state=0, n_jobs=int(threads))
    Path(model).write_bytes(pickle.dumps(forest.fit(training["rows"], training["target"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
