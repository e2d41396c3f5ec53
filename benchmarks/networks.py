"""OpenVINO networks alone, ours or another project's, on a 1024×544 input.

Usage: python benchmarks/networks.py XML...
"""

import sys
from functools import partial

import numpy as np

from mmdet_uav.inference.runtimes import OPENVINO_SETTINGS
from mmdet_uav.upstream.extras import import_extra
from mmdet_uav.workflows.benchmark import interleaved, milliseconds


def timed(path):
    model = import_extra("openvino").Core().compile_model(path, "CPU", OPENVINO_SETTINGS)
    request, image = model.create_infer_request(), model.input(0)
    shape = (1, 544, 1024, 3) if image.partial_shape.is_dynamic else tuple(image.shape)
    assert sorted(shape) == [1, 3, 544, 1024], f"{path} takes {shape}"
    pixels = np.random.default_rng(0).uniform(0, 255, shape).astype(image.element_type.to_dtype())
    return lambda: {"total": milliseconds(lambda: request.infer([pixels], share_inputs=True))}


if __name__ == "__main__":
    timings = interleaved([partial(timed, path) for path in sys.argv[1:]], rounds=9)
    for path, timing in zip(sys.argv[1:], timings, strict=True):
        print(f"{path}: {timing['total']:.1f} ms, {timings[0]['total'] / timing['total']:.2f}×")
