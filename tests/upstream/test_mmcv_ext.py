import mmcv.ops
import pytest
import torch
import torchvision
from helpers import ROOT
from mmcv import _ext
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

pytestmark = pytest.mark.skipif(not _ext.__file__.endswith(".py"), reason="a compiled mmcv is installed")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def test_the_installed_copy_is_current():
    with open(_ext.__file__) as installed:
        assert installed.read() == (ROOT / "mmdet_uav/upstream/mmcv_ext.py").read_text()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0]), (1, [1])])
def test_nms_honours_the_offset(offset, kept, dtype, device):
    # The IoU is 1/3 as areas, and 1/2 where edges count as pixels.
    boxes = torch.tensor([[0, 0, 2, 2], [1, 0, 3, 2]], dtype=dtype, device=device)
    assert mmcv.ops.nms(boxes, boxes.new_tensor([0.5, 0.9]), 0.4, offset)[1].tolist() == kept


@pytest.mark.parametrize("device", DEVICES)
def test_roi_align_and_its_gradient(device):
    features = torch.randn(2, 3, 9, 11, device=device, requires_grad=True)
    rois = torch.tensor([[0, 1, 2, 15, 12], [1, 4, 0, 9, 17.5]], device=device)
    ours = mmcv.ops.roi_align(features, rois, (2, 3), 0.5, 2, "avg", True)
    reference = torchvision.ops.roi_align(features, rois, (2, 3), 0.5, 2, True)
    torch.testing.assert_close(ours, reference)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), features) for out in (ours, reference)))


@pytest.mark.parametrize("device", DEVICES)
def test_focal_loss_equals_mmdetections_python_one(device):
    logits = torch.randn(6, 3, device=device, requires_grad=True)
    labels = torch.tensor([0, 3, 2, 3, 1, 3], device=device)
    ours = sigmoid_focal_loss(logits, labels, gamma=1.5, alpha=0.3)
    reference = py_sigmoid_focal_loss(logits, torch.nn.functional.one_hot(labels)[:, :3], gamma=1.5, alpha=0.3)
    torch.testing.assert_close(ours, reference)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, reference)))


def test_other_ops_are_refused_by_name():
    with pytest.raises(NotImplementedError, match="softnms needs a compiled mmcv"):
        mmcv.ops.soft_nms(torch.ones(1, 4), torch.ones(1))
    with pytest.raises(NotImplementedError, match="pool_mode='max'"):
        mmcv.ops.roi_align(torch.ones(1, 1, 4, 4), torch.zeros(1, 5), 2, 1.0, 0, "max")
