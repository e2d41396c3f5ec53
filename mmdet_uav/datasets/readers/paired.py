"""What the formats with one label file for each image share."""

import os
from collections.abc import Callable, Sequence

from mmdet_uav.datasets.folder import Folder
from mmdet_uav.datasets.records import LabelledData, LabelledImage, stem_key
from mmdet_uav.datasets.rows import Rows
from mmdet_uav.errors import UserError


def read_pairs(
    folder: Folder, pairs: dict[str, str], data: LabelledData, read_one: Callable[[str, str], LabelledImage]
) -> LabelledData:
    unlisted = []
    for image, label_file in pairs.items():
        if split := folder.split_of(image, label_file):
            with data.noting_damage():
                data.add(split, read_one(image, label_file))
        else:
            unlisted.append(data.relative(image))
    data.report("no split", "Images that no split lists are left out", unlisted)
    unlabelled = [data.relative(image) for image in folder.images if image not in pairs]
    data.report("no labels", "Images without a label file are left out", unlabelled)
    return data


def text_labels(folder: Folder, widths: Callable[[int], bool]) -> list[str]:
    """The text files of each folder that labels images, if most of its first rows have a fitting number of fields."""
    by_folder: dict[str, list[str]] = {}
    for path in folder.files(".txt"):
        is_note = stem_key(path).startswith(("readme", "licen", "classes", "labels")) or path in folder.split_lists
        if folder.has_image_named(path) or not is_note:
            by_folder.setdefault(os.path.dirname(path), []).append(path)
    found, empty = [], []
    for paths in by_folder.values():
        if matched := [path for path in paths if folder.has_image_named(path)]:
            seen = _first_widths(matched)
            if not seen:
                empty += paths
            elif 2 * sum(map(widths, seen)) >= len(seen):
                found += paths
    return found + empty if found else []


def _first_widths(paths: Sequence[str]) -> list[int]:
    widths: list[int] = []
    damage = None
    for path in paths:
        try:
            widths += [len(line.split()) for line in Rows.read(path).lines if line.strip()][:5]
        except UserError as error:
            damage = error  # the reader that the other files choose will name it
        if len(widths) >= 25:
            break
    if damage and not widths:
        raise damage
    return widths
