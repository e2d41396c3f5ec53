import pytest
import torch
from helpers import build
from mmdet.registry import MODELS

from mmdet_uav.deploy.cost import Cost, count_cost


def classifier_cost(size, **arguments):
    """The paper's detector columns are those of its 1001-way classifier."""
    backbone = MODELS.build(dict(type="CompressedMobileNetV2", out_indices=(7,), **arguments))
    model = torch.nn.ModuleList([backbone, torch.nn.Linear(backbone.out_channel, 1001)]).eval()
    return count_cost(model, lambda: model[1](backbone(torch.zeros(1, 3, size, size))[0].mean((2, 3))))


@pytest.mark.parametrize(
    ("arch", "width", "size", "parameters", "flops"),
    [
        ("compressed", 1.4, 224, 7.18, 951.1),
        ("compressed", 1.0, 224, 4.04, 487.3),
        ("compressed", 0.75, 224, 2.53, 321.63),
        ("compressed", 0.5, 224, 1.347, 140.5),
        ("compressed", 1.0, 300, 4.04, 939.3),
        ("compressed", 1.0, 196, 4.04, 440.4),
        ("mobilenetv2", 1.0, 224, 3.47, 601.84),
        ("table1", 1.0, 224, 6.60, 717),
    ],
)
def test_the_papers_cost_table(arch, width, size, parameters, flops):
    cost = classifier_cost(size, arch=arch, widen_factor=width)
    assert (cost.layer_parameters / 1e6, cost.flops / 1e6) == pytest.approx((parameters, flops), rel=0.002)


def test_equations_1_to_3_on_one_conv():
    conv = torch.nn.Conv2d(4, 6, 3, padding=1, bias=False)
    weights = 3 * 3 * 4 * 6
    expected = Cost(weights, weights, flops=2 * 5 * 7 * weights, memory_access=5 * 7 * (4 + 6) + weights)
    assert count_cost(conv, lambda: conv(torch.zeros(1, 4, 5, 7))) == expected


def test_feaf_takes_252_gmac_at_the_papers_scale():
    detector = build("feaf_detnet49_uavdt").eval().to("meta")
    cost = count_cost(detector, lambda: detector(torch.zeros(1, 3, 704, 1344, device="meta")))
    assert cost.flops / 2e9 == pytest.approx(252, abs=1)
