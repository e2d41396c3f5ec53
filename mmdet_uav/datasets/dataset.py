"""The one dataset class, for every format."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset

from mmdet_uav.boxes import areas, outline
from mmdet_uav.datasets.read import read_data
from mmdet_uav.datasets.records import LabelledImage, class_mapping
from mmdet_uav.datasets.splits import named_split, training_and_scoring
from mmdet_uav.drawing import class_colour


@DATASETS.register_module()
class VehicleDataset(BaseDataset):
    """Any data set that `read_data` reads. Classes are those of `metainfo`, matched by name, or else all.

    Without a `split` it holds the training images, or in `test_mode` the images to score.
    `skip_groups` names videos or flights to leave out. Images without boxes are kept: they teach background.
    `oversample_thr` repeats images with rare classes as `ClassBalancedDataset` does, a wrapper that SAHI cannot read.
    """

    data_list: list[LabelledImage]
    _metainfo: dict[str, Any]

    def __init__(
        self,
        data_root: str,
        *,
        split: str | None = None,
        skip_groups: Sequence[str] = (),
        oversample_thr: float = 0,
        metainfo: dict[str, Any] | None = None,
        pipeline: Sequence[Any] = (),
        test_mode: bool = False,
        indices: int | Sequence[int] | None = None,
        lazy_init: bool = False,
    ) -> None:
        self.split, self.skip_groups, self.oversample_thr = split, set(skip_groups), oversample_thr
        super().__init__(
            data_root=data_root,
            data_prefix={},
            metainfo=with_palette(metainfo or {}),
            pipeline=[_with_our_loader(step, test_mode) for step in pipeline],
            test_mode=test_mode,
            indices=indices,
            lazy_init=lazy_init,
            serialize_data=False,
        )

    @classmethod
    def _load_metainfo(cls, metainfo: dict[str, Any]) -> dict[str, Any]:
        return dict(metainfo)  # MMEngine would open a split's name as a file

    def load_data_list(self) -> list[LabelledImage]:
        data = read_data(self.data_root)
        data.refuse_errors()
        split = named_split(data, self.split) if self.split else training_and_scoring(data)[self.test_mode]
        classes = data.choose_classes(self._metainfo.get("classes"))
        self._metainfo = {**with_palette({**self._metainfo, "classes": classes}), "format": data.format}
        self._metainfo.setdefault("split", split.name)
        images = [image for image in split.images if image.group not in self.skip_groups]
        mapping = class_mapping(data.classes, classes)
        return images if classes == data.classes else [image.relabelled(mapping) for image in images]

    def filter_data(self) -> list[LabelledImage]:
        if not self.oversample_thr:
            return self.data_list
        held = [set(image.object_labels.tolist()) for image in self.data_list]
        holders = Counter(label for labels in held for label in labels)
        rarest_shares = [min((holders[label] / len(held) for label in labels), default=1) for labels in held]
        repeats = [math.ceil(math.sqrt(self.oversample_thr / share)) for share in rarest_shares]
        return [image for image, count in zip(self.data_list, repeats, strict=True) for _ in range(count)]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        self.full_init()
        image = self.data_list[idx]
        has_area = areas(image.boxes) > 0
        rows = (values[has_area].tolist() for values in (image.boxes, image.labels, image.is_ignored))
        instances = [
            dict(bbox=box, bbox_label=max(label, 0), ignore_flag=int(is_ignored), mask=[outline(*box)])
            for box, label, is_ignored in zip(*rows, strict=True)
        ]
        return dict(img_path=image.path, img_id=idx, sample_idx=idx, instances=instances, record=image)

    def get_cat_ids(self, idx: int) -> list[int]:
        self.full_init()
        return np.unique(self.data_list[idx].object_labels).tolist()

    def prepare_data(self, idx: int) -> dict[str, Any] | None:
        sample = super().prepare_data(idx)
        if self.test_mode and sample and "data_samples" in sample:
            sample["data_samples"].set_metainfo(dict(record=self.data_list[idx]))  # the metric's ground truth
        return sample


def with_palette(metainfo: dict[str, Any]) -> dict[str, Any]:
    if not metainfo.get("classes"):
        return dict(metainfo)
    return {"palette": [class_colour(label)[::-1] for label in range(len(metainfo["classes"]))], **metainfo}


def _with_our_loader(step: Any, test_mode: bool) -> Any:
    """Configs name the stock loader, which MMDetection's tools look for. Ours takes its place here."""
    if isinstance(step, dict) and step["type"].removeprefix("mmdet.") == "LoadImageFromFile":
        return dict(type="mmdet.LoadFrame", to_float32=step.get("to_float32", False), for_training=not test_mode)
    return step
