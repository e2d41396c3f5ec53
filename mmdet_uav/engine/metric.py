"""The protocols as an MMEngine metric."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmdet_uav.datasets.records import LabelledImage
from mmdet_uav.detections import Detections
from mmdet_uav.errors import UserError
from mmdet_uav.evaluation.protocols import PROTOCOLS, score
from mmdet_uav.evaluation.results import save_detections, write_toolkit_results


@METRICS.register_module()
class VehicleMetric(BaseMetric):
    """Scores a `VehicleDataset` in percent: COCO's figures, and on UAVDT or VisDrone their own AP too.

    `class_names` are the model's, where they are not the dataset's. `results_dir` gets the toolkit's result files,
    and `detections_file` all detections, for `load_detections`.
    """

    def __init__(
        self,
        *,
        class_names: Sequence[str] | None = None,
        notes: Sequence[str] = (),
        results_dir: str | None = None,
        plot: str | None = None,
        detections_file: str | None = None,
        prefix: str = "coco",
    ) -> None:
        super().__init__(prefix=prefix)
        self.class_names, self.notes, self.results_dir, self.plot = class_names, list(notes), results_dir, plot
        self.detections_file = detections_file

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if "record" not in sample:
                raise UserError("VehicleMetric scores a VehicleDataset with test_mode=True.")
            boxes, scores, labels = (
                sample["pred_instances"][key].cpu().numpy() for key in ("bboxes", "scores", "labels")
            )
            found = Detections(boxes, scores, labels, self.class_names or self.dataset_meta["classes"])
            self.results.append((sample["record"], found[np.argsort(-scores, kind="stable")]))

    def compute_metrics(self, results: list[tuple[LabelledImage, Detections]]) -> dict[str, float]:
        images, detections = zip(*results, strict=True)
        classes, data_format, split = (self.dataset_meta[key] for key in ("classes", "format", "split"))
        coco = replace(score(images, detections, classes, split=split), notes=self.notes)
        print_log(str(coco), "current")
        figures = coco.metrics()
        if data_format in PROTOCOLS.keys() - {"coco"}:
            official = score(images, detections, classes, protocol=data_format, split=split)
            print_log(str(official), "current")
            figures[f"{data_format}_AP"] = official.figures["AP"]
        if self.results_dir:
            write_toolkit_results(Path(self.results_dir), data_format, images, detections)
        if self.detections_file:
            save_detections(Path(self.detections_file), images, detections)
        if self.plot:
            coco.plot(Path(self.plot))
        return {name: value for name, value in figures.items() if value is not None}
