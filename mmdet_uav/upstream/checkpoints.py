"""Opening weights without running code. MMEngine unpickles whatever a file holds, and knows no Hugging Face Hub."""

import os
import pickle
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import torch
from mmengine.runner import CheckpointLoader

from mmdet_uav.errors import UserError
from mmdet_uav.inference.ready_made import find_ready_made

HUB_PREFIX = "hf://"
_DETR_RESNET = "model.backbone.conv_encoder.model."

# What a stock checkpoint holds beside its tensors: the history of its log.
_LOG_HISTORY_GLOBALS = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",
    "numpy.ndarray",
    "numpy.dtype",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
)


class _Discarded:
    """Stands in for a pickled object, and keeps nothing of it."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


@contextmanager
def weights_only_loading() -> Iterator[None]:
    """Inside, every `torch.load`, MMEngine's too, builds tensors and plain data only."""
    switch = "TORCH_FORCE_WEIGHTS_ONLY_LOAD"
    before = {name: os.environ.pop(name, None) for name in (switch, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")}
    os.environ[switch] = "1"
    try:
        stand_ins: list[Any] = [(_Discarded, name) for name in _LOG_HISTORY_GLOBALS]
        with torch.serialization.safe_globals(stand_ins) if torch.__version__ >= "2.6" else nullcontext():
            yield
    finally:
        del os.environ[switch]
        os.environ.update({name: value for name, value in before.items() if value is not None})


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """A file, `hf://owner/name`, or any address that MMEngine knows."""
    source = os.path.expanduser(find_ready_made(source) or source)
    is_address = "://" in source
    if not is_address and not os.path.isfile(source):
        raise UserError(f"{source}: no such file.")
    try:
        with weights_only_loading(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if is_address:
                content = CheckpointLoader.load_checkpoint(source, map_location="cpu", logger="silent")
            elif source.endswith(".safetensors"):
                content = _load_safetensors(source)
            else:
                _verify_archive(source)
                content = torch.load(source, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except pickle.UnpicklingError as error:
        raise UserError(f"{source} is refused: it is not a checkpoint of tensors and plain data only.") from error
    except Exception as error:  # a damaged archive fails in a dozen ways
        cause = f"cannot be fetched ({error})" if is_address else "is truncated, corrupt or not a checkpoint"
        raise UserError(f"{source} {cause}.") from error
    if not isinstance(content, dict):
        raise UserError(f"{source} is not a checkpoint: it holds a {type(content).__name__}.")
    return content


def _verify_archive(path: str) -> None:
    """PyTorch writes a checksum for each tensor, and never reads it."""
    if not zipfile.is_zipfile(path):  # PyTorch's older format has none
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 10 * os.path.getsize(path):
            raise UserError(f"{path} is refused: it would unpack to more than ten times its size.")
        has_checksums = any(member.CRC for member in archive.infolist())  # torch.save can be told to leave them out
        if has_checksums and (damaged := archive.testzip()):
            raise UserError(f"{path} is damaged: its part {damaged} does not match its checksum. Copy it again.")


def extract_weights(checkpoint: dict[str, Any], source: str | Path) -> dict[str, torch.Tensor]:
    state = checkpoint.get("state_dict", checkpoint)
    if not isinstance(state, dict) or not state or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise UserError(f"{source} holds no weights.")
    return {str(name).removeprefix("module."): value for name, value in state.items()}


@CheckpointLoader.register_scheme(prefixes=HUB_PREFIX)
def _load_from_hub(address: str, map_location: object = None) -> dict[str, torch.Tensor]:
    repository = address.removeprefix(HUB_PREFIX)
    cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    try:
        path = cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, "model.safetensors")
    except Exception as error:
        raise UserError(
            f"{address} cannot be fetched from the Hugging Face Hub ({type(error).__name__}). Download its "
            "model.safetensors and pass --cfg-options model.backbone.init_cfg.checkpoint=FILE, "
            "or start from random weights with --cfg-options model.backbone.init_cfg=None."
        ) from error
    return _load_safetensors(path)


@CheckpointLoader.register_scheme(prefixes=r"(?!\w+://).*\.safetensors$")  # MMEngine matches a prefix as a pattern
def _load_safetensors(path: str, map_location: object = None) -> dict[str, torch.Tensor]:
    """DETR's ResNet, or timm's weights without their classifier. Only its MobileNetV2 lacks MMDetection's names."""
    weights = safetensors.torch.load_file(os.path.expanduser(path))
    if resnet := [name for name in weights if name.startswith(_DETR_RESNET)]:
        return {name.removeprefix(_DETR_RESNET): weights[name] for name in resnet}
    weights = {name: value for name, value in weights.items() if not name.startswith(("fc.", "classifier."))}
    if "conv_stem.weight" not in weights:
        return weights
    return {_mobilenet_name(name): value for name, value in weights.items()}


def _mobilenet_name(timm_name: str) -> str:
    *module, tensor = timm_name.split(".")
    if module[0] != "blocks":
        ends = {"conv_stem": "conv1.conv", "bn1": "conv1.bn", "conv_head": "conv2.conv", "bn2": "conv2.bn"}
        return f"{ends.get(module[0], module[0])}.{tensor}"
    stage, block, part = module[1:4]
    if stage == "0":  # no expansion
        parts = {"conv_dw": "depthwise", "bn1": "depthwise", "conv_pw": "linear", "bn2": "linear"}
    else:
        parts = {"conv_pw": "expand", "bn1": "expand", "conv_dw": "depthwise", "bn2": "depthwise"}
    kind = "bn" if part.startswith("bn") else "conv"
    return f"layer{int(stage) + 1}.{block}.{parts.get(part, 'linear')}_conv.{kind}.{tensor}"
