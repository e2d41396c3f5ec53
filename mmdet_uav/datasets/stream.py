"""Training samples as a function of the seed and their position in the run, so that resuming is exact and quick."""

import random
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset

from mmdet_uav.images import UnreadableImage

REDRAWS = 50  # in place of an image that cannot be read


def seed_everything(*entropy: int) -> None:
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@lru_cache(maxsize=2)
def _shuffled(length: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(length)


class SampleStream(torch.utils.data.Dataset):
    """Endless passes over a dataset, each in its own order.

    An item is the sample, or None if none could be read, and the unreadable images that were passed over.
    """

    def __init__(self, dataset: BaseDataset, seed: int) -> None:
        self.dataset, self.seed = dataset, seed

    @property
    def metainfo(self) -> dict[str, Any]:
        return self.dataset.metainfo

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, position: int) -> tuple[dict[str, Any] | None, list[UnreadableImage]]:
        seed_everything(self.seed, 0, position)
        epoch, place = divmod(position, len(self))
        index = int(_shuffled(len(self), self.seed, epoch)[place])
        skipped: list[UnreadableImage] = []
        for _ in range(REDRAWS):
            try:
                return self.dataset[index], skipped
            except UnreadableImage as error:
                skipped.append(UnreadableImage(error.path, error.reason))  # without the traceback and its frames
                index = np.random.randint(len(self))
        return None, skipped
