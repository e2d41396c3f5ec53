"""Detections as files: COCO JSON, and the text files of the UAVDT and VisDrone toolkits."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmdet_uav.boxes import from_xywh, to_xywh
from mmdet_uav.datasets.folder import walk
from mmdet_uav.datasets.readers import uavdt, visdrone
from mmdet_uav.datasets.readers.coco import is_box, load_json
from mmdet_uav.datasets.records import LabelledData, LabelledImage, class_mapping, name_key, stem_key
from mmdet_uav.datasets.rows import Rows
from mmdet_uav.datasets.splits import Split
from mmdet_uav.detections import Detections
from mmdet_uav.errors import UserError, some

POOLED = ("vehicle",)  # the one class of UAVDT's result files
_VISDRONE_CATEGORIES = ("ignored region", *visdrone.CLASSES, "others")


def write_toolkit_results(
    folder: Path, data_format: str, images: Sequence[LabelledImage], detections: Sequence[Detections]
) -> None:
    """UAVDT's file for each sequence, or VisDrone's for each image. Rows are best first, as VisDrone needs."""
    tables = defaultdict(list)
    for image, found in zip(images, detections, strict=True):
        ones, boxes = np.ones(len(found)), to_xywh(found.boxes)
        if data_format == "uavdt":
            labels = class_mapping(found.class_names, uavdt.CLASSES)[found.labels]
            name, columns = image.group, [int(image.id or 0) * ones, -ones, boxes, found.scores, ones, -ones]
        else:
            labels = class_mapping(found.class_names, visdrone.CLASSES)[found.labels]
            name, columns = Path(image.path).stem, [boxes, found.scores, labels + 1, -ones, -ones]
        tables[name].append(np.column_stack(columns)[labels >= 0])
    folder.mkdir(parents=True, exist_ok=True)
    for name, parts in tables.items():
        np.savetxt(folder / f"{name}.txt", np.concatenate(parts), fmt="%.9g", delimiter=",")


def read_results(path: Path, data: LabelledData, split: Split) -> tuple[list[Detections], list[str]]:
    """The detections of each image of the split, and notes on what was missing."""
    if path.is_file():
        return _read_coco(path, data, split)
    files = {stem_key(file): file for file in walk(path) if file.lower().endswith(".txt")}
    is_uavdt = data.format == "uavdt"
    names = [name_key(image.group) if is_uavdt else stem_key(image.path) for image in split.images]
    missing = sorted(set(names) - files.keys())
    if len(missing) == len(set(names)):
        raise UserError(f"{path} has no result file for the {split.name} split, such as {missing[0]}.txt.")
    notes = [f"No result file, so no detections, for {some(missing)}."] if missing else []
    if not is_uavdt:
        return [_read_visdrone(files.get(name)) for name in names], notes
    tables = {name: _read_uavdt(files.get(name)) for name in set(names)}
    detections = []
    for name, image in zip(names, split.images, strict=True):
        frames, found = tables[name]
        detections.append(found[slice(*np.searchsorted(frames, [int(image.id or 0), int(image.id or 0) + 1]))])
    return detections, notes


def _read_uavdt(path: str | None) -> tuple[np.ndarray, Detections]:
    """Sorted frame numbers, and their detections."""
    rows = Rows.read(path) if path else Rows("", [])
    table = rows.table(7, or_more=True)
    rows.require((table[:, 4:6] >= 0).all(axis=1), "the width or height is negative")
    table = table[np.argsort(table[:, 0], kind="stable")]
    found = Detections(from_xywh(table[:, 2:6]), table[:, 6], np.zeros(len(table), np.int64), POOLED)
    return np.ascontiguousarray(table[:, 0]), found


def _read_visdrone(path: str | None) -> Detections:
    rows = Rows.read(path) if path else Rows("", [])
    table = rows.table(8)
    rows.require(np.isin(table[:, 5], range(len(_VISDRONE_CATEGORIES))), "the category is not one of 0 to 11")
    rows.require((table[:, 2:4] >= 0).all(axis=1), "the width or height is negative")
    return Detections(from_xywh(table[:, :4]), table[:, 4], table[:, 5].astype(np.int64), _VISDRONE_CATEGORIES)


def _read_coco(path: Path, data: LabelledData, split: Split) -> tuple[list[Detections], list[str]]:
    """Ids are those of the data's COCO file, or else those that `convert` gives. A name may stand for an id."""
    entries = load_json(str(path))
    if not isinstance(entries, list):
        raise UserError(f"{path} is not a COCO result file, which is a list of detections.")
    names_by_id = data.category_ids.get(split.name) or {str(at): name for at, name in enumerate(data.classes, 1)}
    labels = dict(zip(names_by_id, class_mapping([*names_by_id.values()], data.classes).tolist(), strict=True))
    labels = {**{name_key(name): label for label, name in enumerate(data.classes)}, **labels}
    places = _places(data, split)
    rows = np.empty((len(entries), 7))
    for number, entry in enumerate(entries):
        where = f"{path}, detection {number + 1}"
        if not (isinstance(entry, dict) and is_box(entry.get("bbox"))):
            raise UserError(f"{where}: it needs a bbox of [left, top, width, height].")
        confidence, image_id = entry.get("score"), entry.get("image_id")
        if not isinstance(confidence, int | float) or not math.isfinite(confidence):
            raise UserError(f"{where}: its score is {confidence!r}, not a number.")
        place = places.get((isinstance(image_id, str), str(image_id)))
        label = labels.get(name_key(str(entry.get("category_name", entry.get("category_id")))))
        if place is None:
            raise UserError(
                f"{where}: image_id {image_id!r} is not one image of the {split.name} split of {data.root}."
            )
        if label is None:
            known = some([f"{key} {name}" for key, name in names_by_id.items()], 12)
            raise UserError(f"{where}: its category is not one of {known}.")
        rows[number] = place, label, confidence, *entry["bbox"]
    rows = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    parts = np.split(rows, np.searchsorted(rows[:, 0], range(1, len(split.images))))
    detections = [
        Detections(from_xywh(part[:, 3:]), part[:, 2], part[:, 1].astype(int), data.classes) for part in parts
    ]
    numbering = "Ids are read as `mmdet-uav convert` numbers them: images and classes in order, from 1."
    return detections, [numbering] * (data.format != "coco")


def _places(data: LabelledData, split: Split) -> dict[tuple[bool, str], int | None]:
    """From an id, or from an image's path, name or stem, to its place in the split. None where several share it."""
    places: dict[tuple[bool, str], int | None] = {}
    for place, image in enumerate(split.images):
        name = os.path.basename(image.path)
        for key in {data.relative(image.path), name, os.path.splitext(name)[0]}:
            places[True, key] = None if (True, key) in places else place
    for place, image in enumerate(split.images):
        places[False, str(image.id if data.format == "coco" else place + 1)] = place
        if data.format == "coco":
            places[True, str(image.id)] = place
    return places
