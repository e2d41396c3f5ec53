"""Importing the optional libraries. OpenVINO, NNCF and ONNX Runtime send usage statistics unless they are stopped."""

import importlib
import os
import sys
from typing import Any

from mmdet_uav.errors import UserError


def import_extra(module: str, extra: str = "export") -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # its users then take their stubs
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed. In the checkout, run: pip install '.[{extra}]'") from error
