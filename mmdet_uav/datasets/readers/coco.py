"""COCO JSON, one file for each split. Classes are joined by name across files."""

import json
import math
import os
from collections import defaultdict
from typing import Any

import numpy as np

from mmdet_uav.boxes import from_xywh
from mmdet_uav.datasets.folder import Folder, group_of, split_named_in
from mmdet_uav.datasets.records import LabelledData, LabelledImage, name_key
from mmdet_uav.errors import UserError
from mmdet_uav.files import read_text


def load_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def label_files(folder: Folder) -> list[str]:
    def is_coco(path: str) -> bool:
        with open(path, "rb") as file:
            content = file.read()
        return b'"annotations"' in content and b'"categories"' in content and b'"images"' in content

    return [path for path in folder.files(".json") if not folder.has_image_named(path) and is_coco(path)]


def read(folder: Folder, files: list[str]) -> LabelledData:
    data = LabelledData("coco", folder.root, [])
    contents = {path: load_json(path) for path in files}
    labelled_in: dict[tuple[str, str], str] = {}
    for path, content in contents.items():
        split = split_named_in(folder.inside(os.path.splitext(path)[0]))
        with data.noting_damage():
            try:
                label_of = _labels_by_id(data, path, content)
                images = _read_file(folder, data, path, content, label_of, split)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"an entry has no {error}" if isinstance(error, KeyError) else "an entry has the wrong type"
                raise UserError(f"{path} is not COCO as it should be: {cause}.") from error
            names_by_id = {key: data.classes[label] for key, label in label_of.items()}
            for image in images:
                its_split = split or folder.split_of(image.path, path) or folder.default_split
                if (its_split, image.path) in labelled_in:
                    raise UserError(
                        f"{image.path} is labelled twice, in {labelled_in[its_split, image.path]} and in {path}. "
                        "Keep one, or name the JSON file that you want as DATA."
                    )
                labelled_in[its_split, image.path] = path
                data.category_ids[its_split] = names_by_id
                data.add(its_split, image)
    return data


def _labels_by_id(data: LabelledData, path: str, content: dict[str, Any]) -> dict[str, int]:
    used = {str(annotation.get("category_id")) for annotation in content["annotations"]}
    labels: dict[str, int] = {}
    for category in content["categories"]:
        if not (name := str("" if category["name"] is None else category["name"]).strip()):
            raise UserError(f"{path}: category {category['id']} has no name.")
        is_parent = any(other.get("supercategory") == name for other in content["categories"] if other is not category)
        if is_parent and str(category["id"]) not in used:  # Roboflow adds one
            continue
        if name_key(name) not in map(name_key, data.classes):
            data.classes.append(name)
        label = [*map(name_key, data.classes)].index(name_key(name))
        if labels.setdefault(str(category["id"]), label) != label:
            raise UserError(f"{path}: two categories have the id {category['id']}.")
    return labels


def _read_file(
    folder: Folder, data: LabelledData, path: str, content: dict[str, Any], label_of: dict[str, int], split: str | None
) -> list[LabelledImage]:
    entries = {str(entry["id"]): entry for entry in content["images"]}
    if len(entries) < len(content["images"]):
        raise UserError(f"{path}: two images have the same id.")
    rows_of = defaultdict(list)
    for number, annotation in enumerate(content["annotations"], 1):
        where = f"{path}, annotation {number} (id {annotation.get('id')})"
        box, image_id = annotation.get("bbox"), str(annotation.get("image_id"))
        if image_id not in entries or str(annotation.get("category_id")) not in label_of:
            raise UserError(f"{where}: its image_id or category_id is not in the file.")
        if not is_box(box):
            raise UserError(f"{where}: bbox is {box}, not [left, top, width, height].")
        area = annotation.get("area") or float(box[2]) * float(box[3])
        label = label_of[str(annotation["category_id"])]
        rows_of[image_id].append([*box, label, int(annotation.get("iscrowd") or 0), area])

    images, missing = [], []
    for image_id, entry in entries.items():
        name = entry["file_name"].replace("\\", "/")
        as_written = [os.path.normpath(os.path.join(base, name)) for base in (os.path.dirname(path), folder.root)]
        # A name that another machine's tool wrote is matched by its end.
        image = next(filter(os.path.isfile, as_written), None) or folder.image_for(
            os.path.normpath(f"{os.path.dirname(path)}/{name.replace('../', '')}"), split
        )
        if image is None:
            missing.append(name)
            continue
        table = np.array(rows_of[image_id], dtype=np.float64).reshape(-1, 7)
        size = int(entry.get("width") or 0), int(entry.get("height") or 0)
        images.append(
            LabelledImage(
                image,
                from_xywh(table[:, :4]),
                table[:, 4].astype(np.int64),
                table[:, 5] > 0,
                path,
                group_of(folder.inside(image)),
                size=size if all(size) else None,
                areas=table[:, 6],
                id=entry["id"],
            )
        )
    data.report("missing image", f"Images that {data.relative(path)} names but are absent are left out", missing)
    return images


def is_box(box: Any) -> bool:
    try:
        left, top, width, height = map(float, box)
    except (TypeError, ValueError):
        return False
    return isinstance(box, list) and math.isfinite(left + top + width + height) and width >= 0 and height >= 0
