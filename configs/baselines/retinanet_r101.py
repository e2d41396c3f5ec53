# FEAF Tables 4 and 5: RetinaNet on ResNet-101.
_base_ = "./retinanet_r50.py"

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")))
