"""The gain of each split of a tree, measured on rows that the tree has not seen.

A split's unseen gain is the step between its children's values, times the sum of products of the
rows' sides and targets, each taken about its mean among the unseen rows of that node. Where side
and target are independent in the node, its mean is exactly 0, however the split was chosen.
"""

import numpy as np

from weald.engine.jit import kernel


@kernel
def add_unseen_gains(
    is_split: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    leaves: np.ndarray,
    parts: np.ndarray,
    amounts: np.ndarray,
    blocks: np.ndarray,
    gains_out: np.ndarray,
) -> None:
    """Add each row's share of the gains on its path to `gains_out[column, block]`.

    `values` is `(nodes, width)`, and `scales` weighs its columns. For each output, a row's target
    is `amounts[row, output]` in the column `parts[row, output]`, and 0 in the others.
    """
    splits = np.flatnonzero(is_split)
    counts, sums = np.zeros(len(is_split)), np.zeros(values.shape)
    for row in range(len(leaves)):
        counts[leaves[row]] += 1
        for output in range(parts.shape[1]):
            sums[leaves[row], parts[row, output]] += amounts[row, output]

    # For each child: its side less the mean side, and its parent's mean target times the step.
    sides, offsets = np.zeros(len(is_split)), np.zeros(len(splits))
    for split in range(len(splits) - 1, -1, -1):
        node, left, right = splits[split], 2 * split + 1, 2 * split + 2
        count = counts[node] = counts[left] + counts[right]
        if count == 0:
            continue
        sides[left], sides[right] = -counts[right] / count, counts[left] / count
        for part in range(values.shape[1]):
            sums[node, part] = sums[left, part] + sums[right, part]
            step = (values[right, part] - values[left, part]) * scales[part]
            offsets[split] += step * sums[node, part] / count

    for row in range(len(leaves)):
        node = leaves[row]
        while node:
            split = (node - 1) >> 1
            left, right, product = 2 * split + 1, 2 * split + 2, 0.0
            if sides[node]:
                for output in range(parts.shape[1]):
                    part = parts[row, output]
                    step = (values[right, part] - values[left, part]) * scales[part]
                    product += step * amounts[row, output]
                gains_out[columns[split], blocks[row]] += sides[node] * (product - offsets[split])
            node = splits[split]
