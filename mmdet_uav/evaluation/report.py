"""A score, with all that is needed to compare it with another."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from mmdet_uav.errors import format_count
from mmdet_uav.files import atomic_write

COCO_FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl")


@dataclass(frozen=True)
class BestF1:
    score_threshold: float  # the lowest score that is kept
    f1: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Score:
    """Figures are in percent, and None where there was nothing to find."""

    protocol: str
    split: str
    images: int
    classes: list[str]
    max_detections: int | None
    figures: dict[str, float | None]
    by_class: dict[str, float | None]
    iou: float  # of the curves and the F1
    best_f1: BestF1 | None
    curves: dict[str, tuple[np.ndarray, np.ndarray]]  # recall and precision
    by_sequence: dict[str, float | None] = field(default_factory=dict)  # these two under UAVDT's protocol only
    by_attribute: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped_images: int = 0  # they could not be read

    def metrics(self) -> dict[str, float | None]:
        """The figures under the names that a run logs, and that a model file stores."""
        by_class = {f"AP_{name}": ap for name, ap in self.by_class.items()}
        return {**self.figures, **by_class, "best_threshold": self.best_f1.score_threshold if self.best_f1 else None}

    @property
    def breakdowns(self) -> dict[str, dict[str, float | None]]:
        parts = {"class": self.by_class, "attribute": self.by_attribute, "sequence": self.by_sequence}
        return {kind: figures for kind, figures in parts.items() if figures}

    @property
    def method(self) -> str:
        cap = f"at most {self.max_detections}" if self.max_detections else "any number of"
        return (
            f"Protocol {self.protocol}, split {self.split} ({format_count(self.images, 'image')}), "
            f"classes {', '.join(self.classes)}, {cap} detections an image"
        )

    def as_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("split", "images", "classes", "max_detections")}
        best_f1 = self.best_f1 and {"iou": self.iou, **vars(self.best_f1)}
        parts = {f"AP_by_{kind}": figures for kind, figures in self.breakdowns.items()}
        return {"protocol": self.protocol, **self.figures, **facts, **parts, "best_f1": best_f1, "notes": self.notes}

    def __str__(self) -> str:
        lines = [self.method, *self.notes, tabulate([self.figures], headers="keys", floatfmt=".1f", missingval="-")]
        for kind, figures in self.breakdowns.items():
            listed = ", ".join(f"{name} {'-' if ap is None else f'{ap:.1f}'}" for name, ap in figures.items())
            lines.append(f"AP by {kind}: {listed}")
        if best := self.best_f1:
            lines.append(
                f"Best F1 at IoU {self.iou}: {best.f1:.1f} from score {best.score_threshold:.3f} "
                f"(precision {best.precision:.1f}, recall {best.recall:.1f})"
            )
        return "\n".join(lines)

    def plot(self, path: Path) -> None:
        with atomic_write(path) as draft:
            self.curves_figure().savefig(draft, dpi=120)

    def curves_figure(self) -> Any:
        """Precision against recall."""
        from matplotlib.figure import Figure  # it takes longer to import than most scores take

        figure = Figure(figsize=(6, 4.5), layout="constrained")
        axes = figure.subplots()
        lines = [axes.plot(100 * recall, 100 * precision)[0] for recall, precision in self.curves.values()]
        axes.legend(lines, [name.replace("$", r"\$") for name in self.curves])
        axes.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 100), ylim=(0, 101))
        axes.set_title(f"{self.protocol} protocol, {self.split} split, IoU {self.iou}")
        axes.grid(alpha=0.3)
        return figure
