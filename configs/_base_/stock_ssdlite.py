# MMDetection's SSDLite. It ships no file with the model alone, and two bases may not both hold a recipe.
_base_ = []

from mmengine import Config  # noqa: E402
from mmengine.utils import get_installed_path  # noqa: E402

_stock = Config.fromfile(
    f"{get_installed_path('mmdet')}/.mim/configs/ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py"
)
model = _stock.to_dict()["model"]
del Config, _stock
