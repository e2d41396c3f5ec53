# FEAF Table 2: FCOS on ResNet-101 without the levels at strides 64 and 128.
_base_ = "./fcos_r50_3-levels.py"

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")))
