"""Finding, loading and walking configs."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mmdet
from mmengine import Config

from mmdet_uav.errors import UserError, format_names
from mmdet_uav.inference.ready_made import find_ready_made

_PACKAGE = Path(__file__).parents[1]
# An editable install has no `.mim` beside its source.
SHIPPED_CONFIGS = next(path for path in (_PACKAGE / ".mim/configs", _PACKAGE.parent / "configs") if path.is_dir())
STOCK_CONFIGS = Path(mmdet.__file__).parent / ".mim/configs"


def find_config(name: str | Path) -> Path:
    """A path, or the file name of a config of ours or of MMDetection's."""
    if find_ready_made(name) or Path(name).suffix.lower() in (".pth", ".onnx", ".xml", ".tflite"):
        raise UserError(f"{name} is a model, not a config. To fine-tune it, use: feaf_lite.py --from {name}")
    if Path(name).is_file():
        return Path(name)
    wanted = Path(str(name).removeprefix("mmdet::")).name.removesuffix(".py")
    shipped = {path.stem: path for path in sorted(SHIPPED_CONFIGS.rglob("*.py")) if path.parent.name != "_base_"}
    known = {**{path.stem: path for path in STOCK_CONFIGS.glob("*/*.py")}, **shipped}
    if wanted not in known:
        nearest = difflib.get_close_matches(wanted, shipped, n=4, cutoff=0)
        raise UserError(f"{name}: no such config. The nearest shipped ones: {format_names(nearest)}.")
    return known[wanted]


def load_recipe(name: str | Path) -> Config:
    """A config as it is written. It may lack a model."""
    path = find_config(name)
    try:
        return Config.fromfile(path)
    except Exception as error:  # a config is the user's own Python
        raise UserError(f"{path} cannot be loaded as a config: {type(error).__name__}: {error}") from error


def load_config(name: str | Path) -> Config:
    cfg = load_recipe(name)
    if "model" not in cfg:
        raise UserError(f"{cfg.filename} is not a detector's config: it has no `model`.")
    _move_padding_to_model(cfg)
    return cfg


def _move_padding_to_model(cfg: Config) -> None:
    """A neck such as RTMDet's needs padded frames. A model file and an export have no pipeline to do it."""
    preprocessor = cfg.model.get("data_preprocessor")
    for step in find_test_pipeline(cfg):
        if preprocessor and step["type"] in ("Pad", "mmdet.Pad"):
            preprocessor.setdefault("pad_size_divisor", step.get("size_divisor") or 32)


def merge_options(cfg: Config, options: Mapping[str, Any] | None) -> None:
    try:
        cfg.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError, IndexError) as error:
        raise UserError(f"--cfg-options do not fit the config: {error}") from error


def iter_dicts(value: Any) -> Iterator[dict[str, Any]]:
    """`value` and every dict nested in it."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_dicts(item)


def unwrap_dataset(dataset: dict[str, Any]) -> dict[str, Any]:
    """The dataset inside wrappers such as `RepeatDataset`; of a `ConcatDataset`, the first."""
    inner = dataset.get("dataset") or next(iter(dataset.get("datasets", [])), None)
    return unwrap_dataset(inner) if inner else dataset


def find_test_pipeline(cfg: Config) -> list[dict[str, Any]]:
    loader = cfg.get("test_dataloader") or cfg.get("val_dataloader")
    return unwrap_dataset(loader["dataset"]).get("pipeline", []) if loader else []


def fixed_input_size(model: dict[str, Any]) -> int | None:
    """SSD's anchors hold for one input size only."""
    return model.get("bbox_head", {}).get("anchor_generator", {}).get("input_size")


def class_heads(model: dict[str, Any]) -> list[dict[str, Any]]:
    """The parts that predict the data's classes, which an RPN does not."""
    parts = iter_dicts({name: part for name, part in model.items() if name != "rpn_head"})
    return [part for part in parts if "num_classes" in part]
