import pytest
import safetensors.torch
import torch
import torchvision
from helpers import sample, without_start_weights
from mmdet.registry import MODELS

from mmdet_uav import UserError
from mmdet_uav.engine.configs import load_config


@pytest.mark.parametrize(
    ("name", "parameters", "shapes"),
    [
        ("DetNet49", 12_945_472, [(512, 8, 12), (1024, 4, 6), (1024, 4, 6)]),
        ("DetNet59", 17_347_648, [(512, 8, 12), (1024, 4, 6), (1024, 4, 6), (1024, 4, 6)]),
    ],
)
def test_parameters_and_strides(name, parameters, shapes):
    backbone = MODELS.build(dict(type=name))
    assert sum(parameter.numel() for parameter in backbone.parameters()) == parameters
    assert [tuple(out.shape[1:]) for out in backbone(torch.zeros(1, 3, 64, 96))] == shapes
    assert [(block.conv2.dilation, block.downsample is not None) for block in backbone.layer4] == [
        ((2, 2), True),
        ((2, 2), False),
        ((2, 2), False),
    ]


@pytest.mark.parametrize("file", ["resnet.pth", "detr.safetensors"])
def test_the_trunk_starts_as_resnet_50_and_stage_5_starts_fresh(file):
    resnet = torchvision.models.resnet50().eval()
    torch.save(resnet.state_dict(), "resnet.pth")
    detr = {f"model.backbone.conv_encoder.model.{name}": value for name, value in resnet.state_dict().items()}
    safetensors.torch.save_file(detr | {"model.input_projection.bias": torch.zeros(256)}, "detr.safetensors")
    backbone = MODELS.build(dict(type="DetNet49", init_cfg=dict(type="Pretrained", checkpoint=file)))
    backbone.init_weights()
    images = torch.randn(1, 3, 64, 64)
    trunk = torch.nn.Sequential(*list(resnet.children())[:7])
    torch.testing.assert_close(backbone.eval()(images)[1], trunk(images))
    assert backbone.layer4[1].norm3.weight.count_nonzero() == 0


def test_weights_of_another_network_are_refused():
    torch.save(torchvision.models.resnet18().state_dict(), "other.pth")
    backbone = MODELS.build(dict(type="DetNet49", init_cfg=dict(type="Pretrained", checkpoint="other.pth")))
    with pytest.raises(UserError, match=r"other\.pth does not hold ResNet-50"):
        backbone.init_weights()


def test_fresh_norms_are_never_frozen():
    frozen = dict(frozen_stages=1, norm_eval=True, norm_cfg=dict(type="BN", requires_grad=False))
    backbone = MODELS.build(dict(type="DetNet59", **frozen)).train()
    for name, norm in backbone.named_modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            assert norm.training == norm.weight.requires_grad == name.startswith(("layer4", "layer5")), name
    assert [backbone.layer1[0].conv1.weight.requires_grad, backbone.layer2[0].conv1.weight.requires_grad] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        (
            "retinanet_r50_fpn_1x_coco",
            {
                "backbone.type": "DetNet49",
                "neck.in_channels": [256, 512, 1024, 1024],
                "bbox_head.anchor_generator.strides": [8, 16, 16, 32, 64],
            },
        ),
        (
            "faster-rcnn_r50_fpn_1x_coco",
            {
                "backbone.type": "DetNet59",
                "backbone.out_indices": (0, 1, 2, 3, 4),
                "neck.in_channels": [256, 512, 1024, 1024, 1024],
                "rpn_head.anchor_generator.strides": [4, 8, 16, 16, 16],
                "roi_head.bbox_roi_extractor.featmap_strides": [4, 8, 16, 16],
            },
        ),
        ("fcos_r50-caffe_fpn_gn-head_1x_coco", {"neck.type": "MSEBNeck"}),
    ],
)
def test_our_parts_learn_inside_stock_detectors(base, changes):
    cfg = load_config(base)
    cfg.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    detector = MODELS.build(without_start_weights(cfg.model))
    detector.init_weights()
    samples = [sample([[8, 8, 44, 40]], [1], 64)] * 2
    detector.parse_losses(detector(torch.randn(2, 3, 64, 64), samples, mode="loss"))[0].backward()
    trainable = {name: parameter for name, parameter in detector.named_parameters() if parameter.requires_grad}
    assert [name for name, each in trainable.items() if each.grad is None or not each.grad.isfinite().all()] == []
    assert detector.backbone.layer4[0].downsample[0].weight.grad.abs().sum() > 0
