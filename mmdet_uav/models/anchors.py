"""Anchors whose sizes come from the data. SSD's own start far larger than a vehicle seen from above."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.models.task_modules import AnchorGenerator
from mmdet.registry import TASK_UTILS
from scipy.cluster.vq import kmeans

Sizes = Sequence[Sequence[Sequence[float]]]  # for each map, its anchors' (width, height)


@TASK_UTILS.register_module()
class FittedAnchorGenerator(AnchorGenerator):
    """Anchors of the given `sizes`, spread evenly over a square input.

    `strides` are the backbone's. Where they do not divide `input_size` the grid is closer: 28 for 7×7 at 196.
    """

    def __init__(self, *, input_size: int, strides: Sequence[int], sizes: Sizes) -> None:
        if len(strides) != len(sizes):
            raise ValueError(f"{len(strides)} strides need as many lists of sizes, not {len(sizes)}")
        self.sizes = sizes
        self.cells = [math.ceil(input_size / stride) for stride in strides]
        super().__init__(strides=[input_size / cells for cells in self.cells], ratios=[1.0], scales=[1.0])

    def gen_base_anchors(self) -> list[torch.Tensor]:
        halves = [torch.tensor(sizes, dtype=torch.float32) / 2 for sizes in self.sizes]
        return [torch.cat([-half, half], dim=1) + x / 2 for half, (x, _) in zip(halves, self.strides, strict=True)]

    def grid_priors(self, featmap_sizes: Sequence[Sequence[int]], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        if [tuple(size) for size in featmap_sizes] != [(cells, cells) for cells in self.cells]:
            raise ValueError(
                f"the anchors are for square maps of {self.cells} cells, but the maps are "
                f"{[tuple(size) for size in featmap_sizes]}. Set the anchor generator's input_size and strides."
            )
        return super().grid_priors(featmap_sizes, *args, **kwargs)


def fit_sizes(box_sides: np.ndarray, counts: Sequence[int]) -> list[list[list[float]]]:
    """k-means over the logarithms of (width, height), dealt to the maps from small to large.

    Only the first three maps share the clusters. A box dealt to a coarser one would lie far from every anchor, so those
    get ever larger sizes.
    """
    wanted = sum(counts[:3])
    sample = np.log(box_sides[:: max(len(box_sides) // 10_000, 1)].clip(min=1))
    # The spread gives k-means enough distinct points in a data set of a few equal boxes.
    spread = np.random.default_rng(0).normal(0, 0.05, (max(len(sample), 10 * wanted), 2))
    centres, _ = kmeans(np.resize(sample, spread.shape) + spread, wanted, iter=3, seed=0)
    sizes = np.exp(np.resize(centres, (wanted, 2)))
    sizes = sizes[sizes.prod(axis=1).argsort()]
    sizes = np.concatenate([sizes, sizes[-1] * 1.5 ** np.arange(1, sum(counts[3:]) + 1)[:, None]]).round(1)
    return [level.tolist() for level in np.split(sizes, np.cumsum(counts)[:-1])]
