"""A data set's folder: its files, which label file belongs to which image, and which split each is in."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from mmdet_uav.datasets.records import LabelledData, name_key, stem_key
from mmdet_uav.errors import UserError
from mmdet_uav.files import read_text
from mmdet_uav.images import IMAGE_SUFFIXES

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def walk(root: Path) -> Iterator[str]:
    """Every file under `root`, in order, but for hidden ones. Follows links, and enters no folder twice."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        yield from (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))


@cache
def split_named_in(path: str) -> str | None:
    """The split that the deepest part of a path names."""
    for part in reversed(re.split(r"[\\/]", path)):
        for word in re.findall(r"[a-z]+", part.casefold()):
            if word in SPLIT_WORDS:
                return SPLIT_WORDS[word]
    return None


def as_captured(image: str) -> str:
    """An image's stem without what Label Studio puts before it and Roboflow after it."""
    stem = os.path.splitext(os.path.basename(image))[0]
    return re.sub(r"^[0-9a-f]{8}-|(_(jpe?g|png))?\.rf\.\w+$", "", stem, flags=re.IGNORECASE)


def group_of(image: str) -> str:
    """The video or flight that an image's name or folders tell, or ''. `image` is a path inside its data set."""
    stem = as_captured(image)
    if flight := re.match(r"(\d{7})_\d{5}_d_\d{7}", stem):  # VisDrone's
        return flight[1]
    numbered = re.fullmatch(r"(.*?)[-_ .]*(?:img|frame)?[-_ .]*\(?\d+\)?", stem, flags=re.IGNORECASE)
    if numbered and numbered[1].casefold() not in ("", "image", "dji", "dsc", "dscn", "pic", "photo", "p"):
        return "" if numbered[1].casefold() in SPLIT_WORDS else numbered[1]
    for name in reversed(os.path.dirname(image).split(os.sep)):
        if split_named_in(name) and not name.startswith("obj_"):  # CVAT's obj_train_data is in every task
            break
        if not re.search(r"image|img|data|frames|photos|voc", name, flags=re.IGNORECASE):
            return name
    return ""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.images: list[str] = []
        self._others: dict[str, list[str]] = defaultdict(list)
        for path in walk(root):
            suffix = os.path.splitext(path)[1].lower()
            (self.images if suffix in IMAGE_SUFFIXES else self._others[suffix]).append(path)
        self.declared_splits: dict[str, str] = {}  # from an image to the split that a data.yaml gives it
        self._nearest_folders: dict[tuple[str, str | None], str] = {}

    def files(self, *suffixes: str) -> list[str]:
        return [path for suffix in suffixes for path in self._others.get(suffix, [])]

    def keep_only_yaml(self, path: Path) -> None:
        self._others.update({".yaml": [str(path)], ".yml": []})

    def inside(self, path: str) -> str:
        return path[len(str(self.root)) :]

    @cached_property
    def _images_by_stem(self) -> dict[str, dict[str, list[str]]]:
        index: dict[str, dict[str, list[str]]] = {}
        for image in self.images:
            index.setdefault(stem_key(image), {}).setdefault(os.path.dirname(image), []).append(image)
        return index

    def has_image_named(self, path: str) -> bool:
        return stem_key(path) in self._images_by_stem

    def image_for(self, name: str, split: str | None = None) -> str | None:
        """The image with the stem of the path `name`; of several, the one whose folder is most like that path's."""
        folders = self._images_by_stem.get(stem_key(name), {})
        origin = os.path.dirname(name)
        split = split or split_named_in(self.inside(origin))
        nearest = self._nearest_folders.get((origin, split))
        if nearest not in folders:
            parts = set(self.inside(origin).casefold().split(os.sep))
            likeness = {}
            for folder in folders:
                inside = self.inside(folder)
                if split is None or split_named_in(inside) in (split, None) or folder == origin:
                    own = set(inside.casefold().split(os.sep))
                    is_usual = bool(own & {"images", "jpegimages"})
                    likeness[folder] = (folder == origin, split_named_in(inside) == split, len(parts & own), is_usual)
            if not likeness:
                return None
            best = max(likeness.values())
            nearest, *ties = (folder for folder, value in likeness.items() if value == best)
            if ties:
                raise UserError(f"{name} fits an image in both {nearest} and {ties[0]}. Move or rename one.")
            if len(likeness) > 1:
                self._nearest_folders[origin, split] = nearest
        images = folders[nearest]
        exact = [image for image in images if name_key(os.path.basename(image)) == name_key(os.path.basename(name))]
        if len(exact or images) > 1:
            raise UserError(f"{name} fits both {images[0]} and {images[1]}. Rename one.")
        return (exact or images)[0]

    def pairs(self, label_files: Sequence[str], data: LabelledData) -> dict[str, str]:
        """From each image to the label file with its stem. Label files without an image are reported."""
        pairs: dict[str, str] = {}
        orphans = []
        for label_file in label_files:
            image = self.image_for(label_file)
            if image is None:
                orphans.append(data.relative(label_file))
            elif pairs.setdefault(image, label_file) != label_file:
                raise UserError(
                    f"{image} has two label files, {pairs[image]} and {label_file}. "
                    f"Move one of their folders out of {self.root}."
                )
        data.report("missing image", "Label files without an image are left out", orphans)
        return dict(sorted(pairs.items()))

    @cached_property
    def split_lists(self) -> list[str]:
        """Files such as train.txt, which list images. Later ones win, so `trainval` less `val` is trained on."""
        named = [path for path in self.files(".txt") if stem_key(path) in SPLIT_WORDS]
        named = [path for path in named if not self.has_image_named(path)]
        named = [path for path in named if Path(path).parent.name == "Main"] or named  # VOC has more, for other tasks
        return sorted(named, key=lambda path: ("train", "test", "val").index(SPLIT_WORDS[stem_key(path)]))

    def listed_images(self, list_file: str) -> Iterator[str]:
        base = os.path.dirname(list_file)
        for line in read_text(list_file).splitlines():
            line = line.strip(' \t,;"').replace("\\", "/")
            first_of_pair = re.match(r"(.*?\.\w{3,4})\s.*\.xml$", line, flags=re.IGNORECASE)
            entry = first_of_pair[1] if first_of_pair else line
            entry = entry if entry.lower().endswith(IMAGE_SUFFIXES) else f"{entry}.jpg"
            if line and (image := self.image_for(os.path.normpath(f"{base}/{entry.replace('../', '')}"))):
                yield image

    @cached_property
    def _listed_splits(self) -> dict[str, str]:
        if self.declared_splits:
            return self.declared_splits
        return {image: SPLIT_WORDS[stem_key(path)] for path in self.split_lists for image in self.listed_images(path)}

    def split_of(self, image: str, label_file: str) -> str | None:
        """None for an image that the set's lists leave out."""
        listed = self._listed_splits.get(image)
        named = split_named_in(self.inside(os.path.dirname(image))) or split_named_in(
            self.inside(os.path.dirname(label_file))
        )
        if listed or named or self._listed_splits:
            return listed or named
        return self.default_split

    @property
    def default_split(self) -> str:
        return split_named_in(self.root.name) or "train"
