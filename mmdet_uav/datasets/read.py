"""From DATA, as a user gives it, to records."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from mmdet_uav.datasets.folder import Folder
from mmdet_uav.datasets.readers import coco, uavdt, visdrone, voc, yolo
from mmdet_uav.datasets.records import LabelledData
from mmdet_uav.errors import UserError

READERS = {"uavdt": uavdt, "visdrone": visdrone, "coco": coco, "yolo": yolo, "voc": voc}

_already_read: ContextVar[dict[str, LabelledData] | None] = ContextVar("already_read", default=None)


class NoLabels(UserError):
    """The folder holds labels in no known format."""


@contextmanager
def reading_once() -> Iterator[None]:
    """Inside, the datasets of a run share one reading of their folder."""
    token = _already_read.set({})
    try:
        yield
    finally:
        _already_read.reset(token)


def split_source(source: str | Path) -> tuple[str | None, Path]:
    """DATA is a path, or `format:path` where a folder holds labels in several formats."""
    prefix, _, rest = str(source).partition(":")
    label_format, path = (prefix, rest) if rest and prefix in READERS else (None, str(source))
    return label_format, Path(os.path.abspath(os.path.expanduser(path)))


def absolute_source(source: str | Path) -> str:
    label_format, path = split_source(source)
    return f"{label_format}:{path}" if label_format else str(path)


def read_data(source: str | Path) -> LabelledData:
    """Reads a folder, a YOLO data.yaml or a COCO JSON file. Damaged labels are listed in `problems`."""
    known, key = _already_read.get(), absolute_source(source)
    if known is None:
        return _read(source)
    if key not in known:
        known[key] = _read(source)
    return known[key]


def _read(source: str | Path) -> LabelledData:
    label_format, path = split_source(source)
    if not path.exists():
        raise UserError(f"{source}: no such folder.")
    if path.is_file() and path.suffix.lower() == ".json":
        # Images lie beside the file, or else beside its folder.
        folder = Folder(path.parent)
        folder = folder if folder.images else Folder(path.parent.parent)
        found = {"coco": [str(path)]}
    elif path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{source} is a file. DATA is a data set's folder, its data.yaml or its COCO JSON file.")
    else:
        label_format, folder = ("yolo", Folder(path.parent)) if path.is_file() else (label_format, Folder(path))
        if path.is_file():
            folder.keep_only_yaml(path)
        readers = {name: reader for name, reader in READERS.items() if label_format in (None, name)}
        found = {name: files for name, reader in readers.items() if (files := reader.label_files(folder))}
    if not found:
        raise NoLabels(
            f"{source}: found {len(folder.images):,} images and no {label_format or 'matching'} labels. "
            "Name the folder that holds both images and labels, as UAVDT, VisDrone, COCO JSON, YOLO or Pascal VOC."
        )
    if len(found) > 1:
        examples = " and ".join(f"{name} ({os.path.relpath(files[0], path)})" for name, files in found.items())
        raise UserError(f"{source} holds labels as {examples}. Choose one, as in {next(iter(found))}:{source}")

    [(label_format, files)] = found.items()
    data = READERS[label_format].read(folder, files)
    if not data.splits:
        data.refuse_errors()
        raise UserError(f"{source} holds {label_format} labels, but none of the images that they belong to.")
    data.splits = {split: data.splits[split] for split in ("train", "val", "test") if split in data.splits}
    _keep_splits_apart(data)
    return data


def _keep_splits_apart(data: LabelledData) -> None:
    """Beside a val.json, a trainval.json is the training split only without the images of the first."""
    first, *others = data.splits
    scored = {image.path for split in others for image in data.splits[split]}
    shared = [data.relative(image.path) for image in data.splits[first] if image.path in scored]
    if len(shared) == len(data.splits[first]):
        data.splits = {first: data.splits[first]}
        data.report("shared image", f"Every image of {first} is in another split too, so {first} alone is used", shared)
    elif shared:
        data.splits[first] = [image for image in data.splits[first] if image.path not in scored]
        data.report("shared image", f"Images that are in another split too are left out of {first}", shared)
