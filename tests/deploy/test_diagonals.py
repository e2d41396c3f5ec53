import copy

import torch
from mmdet.registry import MODELS

from mmdet_uav.deploy.diagonals import split_diagonals


def test_towers_near_the_identity_compute_the_same_and_survive_rounding_to_7_bits():
    torch.manual_seed(0)
    head = MODELS.build(dict(type="TinyBoxFCOSHead", num_classes=2, in_channels=64, feat_channels=64, strides=[8]))
    head.init_weights()
    whole, split = head.cls_convs[0], copy.deepcopy(head.cls_convs[0])
    split_diagonals(split)
    features = torch.randn(1, 64, 9, 11)
    expected = whole(features)
    torch.testing.assert_close(split(features), expected, atol=1e-5, rtol=1e-5)

    for kernel in (whole.conv.weight.data, split.conv.conv.weight.data):
        step = kernel.abs().amax((1, 2, 3), keepdim=True) / 63
        kernel.copy_((kernel / step).round() * step)
    assert (split(features) - expected).norm() < 0.05 * (whole(features) - expected).norm()


def test_an_ordinary_conv_stays_whole():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3, padding=1))
    split_diagonals(model)
    assert type(model[0]) is torch.nn.Conv2d
