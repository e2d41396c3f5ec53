"""YOLO. A row is a class, then centre x, centre y, width and height as shares of the image, or a polygon's corners."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmdet_uav.datasets.folder import SPLIT_WORDS, Folder, group_of
from mmdet_uav.datasets.readers.paired import read_pairs, text_labels
from mmdet_uav.datasets.records import LabelledData, LabelledImage, Problem, name_key, stem_key
from mmdet_uav.datasets.rows import Rows
from mmdet_uav.errors import UserError
from mmdet_uav.files import read_text
from mmdet_uav.images import UnreadableImage, image_header


def label_files(folder: Folder) -> list[str]:
    return text_labels(folder, lambda width: width != 8)


def read(folder: Folder, files: list[str]) -> LabelledData:
    description, classes = _description(folder)
    _declare_splits(folder, description)
    data = LabelledData("yolo", folder.root, list(_distinct(classes)))
    # Two ids with one name are one class.
    label_of = {number: [*map(name_key, data.classes)].index(name_key(name)) for number, name in classes.items()}

    pairs = folder.pairs(files, data)
    labelled_folders = {os.path.dirname(image) for image in pairs}
    background = [image for image in folder.images if image not in pairs and os.path.dirname(image) in labelled_folders]
    if len(background) > len(pairs):  # the labelling is unfinished, so they may well hold vehicles
        background = []
    columns = 5 if "kpt_shape" in description else None  # key points follow the box
    data.report("no labels", "Images without a label file count as background", [*map(data.relative, background)])
    pairs = dict(sorted({**pairs, **dict.fromkeys(background, "")}.items()))

    def read_one(image: str, label_file: str) -> LabelledImage:
        rows = Rows.read(label_file, data.problems) if label_file else Rows(image, [])
        table = np.array([_corners(rows, row, values[:columns]) for row, values in enumerate(rows.ragged())]).reshape(
            -1, 5
        )
        rows.require(np.isin(table[:, 0], [*label_of]), f"the class has no name (there are {len(label_of)}, from 0)")
        rows.require((table[:, 3:] >= table[:, 1:3]).all(axis=1), "the width or height is negative")
        rows.require((abs(table[:, 1:] - 0.5) <= 1.5).all(axis=1), "the box is not in shares of the image, 0 to 1")
        try:
            size = image_header(image)[0]
        except UnreadableImage as error:
            data.problems.append(Problem("corrupt image", str(error)))
            size = (1, 1)  # its objects still count as missed
        labels = np.array([label_of[int(number)] for number in table[:, 0]], dtype=np.int64)
        is_ignored = np.zeros(len(table), bool)
        return LabelledImage(
            image, table[:, 1:] * (size * 2), labels, is_ignored, label_file or image, group_of(folder.inside(image))
        )

    return read_pairs(folder, pairs, data, read_one)


def _corners(rows: Rows, row: int, values: list[float]) -> list[float]:
    if len(values) == 5:
        label, x, y, width, height = values
        return [label, x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if len(values) >= 7 and len(values) % 2:
        xs, ys = values[1::2], values[2::2]
        return [values[0], min(xs), min(ys), max(xs), max(ys)]
    raise rows.error(row, f"{len(values)} numbers, where a box has 5 and a polygon an odd number from 7")


def _distinct(classes: dict[int, str]) -> list[str]:
    return list({name_key(name): name for _, name in sorted(classes.items())}.values())


def _description(folder: Folder) -> tuple[dict[str, Any], dict[int, str]]:
    """The content of the set's YAML file, if any, and the name of each class id."""
    # A split's own folder leaves these files one level up.
    beside = [str(path) for path in sorted(folder.root.parent.glob("*")) if folder.root.name.lower() in SPLIT_WORDS]
    for paths in (folder.files(".yaml", ".yml", ".names", ".labels", ".txt"), beside):
        found = {}
        for path in paths:
            if path.lower().endswith((".yaml", ".yml")) and "names" in (content := _yaml(path)):
                found[path] = content, _names(path, content["names"])
        for path in paths if not found else []:
            is_list = path.lower().endswith(".txt") and stem_key(path) in ("classes", "labels")
            if is_list or path.lower().endswith((".names", ".labels")):
                found[path] = {}, _names(path, [line for line in read_text(path).splitlines() if line.strip()])
        if found:
            (first, (content, names)), *others = found.items()
            for other, (other_content, other_names) in others:
                if other_names != names:
                    raise UserError(
                        f"{first} and {other} name the classes differently. If one is stale, remove it; "
                        "if each is right for its own labels, renumber those so that one list holds for all."
                    )
                if any(other_content.get(word) != content.get(word) for word in SPLIT_WORDS):
                    raise UserError(f"{first} and {other} give different splits. Name the one that you want as DATA.")
            return (content if paths is not beside else {}), names
    raise UserError(f"{folder.root} has YOLO labels but no class names. Add a classes.txt with one name on each line.")


def _yaml(path: str) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # all scalars stay text: a class may be called "no"
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}


def _names(path: str, names: Any) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (isinstance(names, dict) and names and all(key.isdigit() and isinstance(names[key], str) for key in names)):
        raise UserError(f"{path}: the class names must be a list, or a map from numbers to names.")
    return {int(number): name.strip() for number, name in names.items()}


def _declare_splits(folder: Folder, description: dict[str, Any]) -> None:
    for word, split in SPLIT_WORDS.items():
        entries = description.get(word) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            target = _find_under(folder.root, str(entry))
            if target and target.is_file():
                images = list(folder.listed_images(str(target)))
            else:
                images = [image for image in folder.images if target and image.startswith(f"{target}{os.sep}")]
            for image in images:
                folder.declared_splits.setdefault(image, split)  # an image that is trained on is never scored


def _find_under(root: Path, entry: str) -> Path | None:
    """The paths in a data.yaml are often another machine's: take the longest tail that exists here."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    tails = (root.joinpath(*parts[start:]) for start in range(len(parts)) if start == 0 or parts[start:] != ["images"])
    return next((tail for tail in tails if tail.exists()), None)
