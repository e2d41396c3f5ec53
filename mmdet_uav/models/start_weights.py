"""Starting a backbone from weights that cover only part of it."""

from collections.abc import Callable
from typing import Any

from mmengine.logging import print_log
from mmengine.model import BaseModule, kaiming_init
from torch import Tensor, nn

from mmdet_uav.errors import UserError, some
from mmdet_uav.upstream.checkpoints import read_checkpoint, weights_in

Weights = dict[str, Tensor]


def pretrained_entry(init_cfg: Any) -> dict[str, Any] | None:
    entries = init_cfg if isinstance(init_cfg, list | tuple) else [init_cfg]
    return next((entry for entry in entries if entry and entry.get("type") == "Pretrained"), None)


def start_backbone(backbone: BaseModule, adapt: Callable[[Weights], Weights]) -> None:
    """Initialises at random, then loads what `adapt` makes of the `Pretrained` entry's weights, and logs both."""
    entry = pretrained_entry(backbone.init_cfg)
    if entry is None:
        BaseModule.init_weights(backbone)
        return
    source = entry["checkpoint"]
    prefix = (entry.get("prefix") or "backbone").rstrip(".") + "."
    weights = weights_in(read_checkpoint(source), source)
    if any(name.startswith(prefix) for name in weights):
        weights = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    weights = adapt(weights)
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            kaiming_init(module)
    backbone.load_state_dict(weights, strict=False)
    backbone.is_init = True

    names = [name for name, _ in backbone.named_parameters()]
    fresh = _blocks([name for name in names if name not in weights])
    print_log(
        f"{type(backbone).__name__}: {sum(name in weights for name in names)} of {len(names)} tensors "
        f"start from {source}. Fresh: {', '.join(fresh) or 'none'}.",
        "current",
    )


def require(backbone: BaseModule, weights: Weights, prefixes: tuple[str, ...], expected: str) -> None:
    missing = [name for name, _ in backbone.named_parameters() if name.startswith(prefixes) and name not in weights]
    if missing:
        source = (pretrained_entry(backbone.init_cfg) or {}).get("checkpoint")
        raise UserError(f"{source} does not hold {expected} weights: nothing in it fits {some(_blocks(missing))}.")


def _blocks(names: list[str]) -> list[str]:
    return list(dict.fromkeys(".".join(name.split(".")[: 2 if name.startswith("layer") else 1]) for name in names))
