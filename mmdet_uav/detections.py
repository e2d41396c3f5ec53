"""The one result type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """What was found in one image, best first."""

    boxes: np.ndarray  # (n, 4) left, top, right, bottom in the image's own pixels
    scores: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) indices into class_names
    class_names: Sequence[str]

    @classmethod
    def none(cls, class_names: Sequence[str]) -> "Detections":
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64), class_names)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: np.ndarray | slice) -> "Detections":
        return replace(self, boxes=self.boxes[keep], scores=self.scores[keep], labels=self.labels[keep])

    def counts(self) -> dict[str, int]:
        totals = np.bincount(self.labels, minlength=len(self.class_names))
        return dict(zip(self.class_names, totals.tolist(), strict=True))
