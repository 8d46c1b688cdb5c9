"""Draw how many times as fast as the fastest peer weald is, table by table."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def draw(ratios: dict[str, list[float]], path: Path) -> None:
    """Each table's ratios begin with those of fitting and of batch prediction."""
    figure = Figure(figsize=(8, 0.3 * len(ratios) + 1), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, sharex=True)
    by_step = np.array(list(ratios.values())).T
    for axes, title, values in zip(panels, ["Fit", "Predict"], by_step, strict=False):
        axes.bar_label(axes.barh(list(ratios), values, color="#0072b2"), fmt="%.1f", padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="Times as fast as the fastest peer")
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.1)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)
