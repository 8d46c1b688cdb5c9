"""A balanced tree of bounding boxes in flat arrays, for kernels to search."""

from typing import NamedTuple

import numpy as np

_MOST_PER_LEAF = 6


class BoxTree(NamedTuple):
    """A binary tree of boxes. Node 1 is the root, n has the children 2n and 2n + 1, leaves last."""

    boxes: np.ndarray  # (nodes, low and high, axes)
    items: np.ndarray  # (leaves, items in each). Some items appear twice, to fill the leaves.


def build_tree(lows: np.ndarray, highs: np.ndarray) -> BoxTree:
    """Build a tree of boxes, a level at a time, by halving each node along its longest axis."""
    count, axes = lows.shape
    depth = max(0, -(-count // _MOST_PER_LEAF) - 1).bit_length()
    slots = -(-count // 2**depth) * 2**depth
    items = np.arange(slots) * count // slots
    centres = np.ascontiguousarray((lows + highs - 2 * lows[0])[items].T, np.float32)
    for level in range(depth):
        nodes = np.arange(2**level)
        stacked = centres.reshape(axes, len(nodes), -1)
        size = stacked.shape[2]
        longest = np.ptp(stacked, axis=2).argmax(axis=0)
        order = np.argpartition(stacked[longest, nodes], size // 2, axis=1)
        order = (order + size * nodes[:, None]).ravel()
        items, centres = items[order], centres.take(order, axis=1)
    items = items.reshape(2**depth, -1)
    boxes = np.zeros((2 ** (depth + 1), 2, axes))
    margin = 1e-12 * max(np.abs(lows).max(), np.abs(highs).max())  # More than any rounding error.
    for side, (corners, extreme) in enumerate(
        [(lows - margin, np.minimum), (highs + margin, np.maximum)]
    ):
        boxes[2**depth :, side] = extreme.reduce(corners[items.T])
        for level in reversed(range(depth)):
            children = boxes[2 ** (level + 1) : 2 ** (level + 2), side]
            boxes[2**level : 2 ** (level + 1), side] = extreme(children[::2], children[1::2])
    return BoxTree(boxes, items)
