# FEAF Tables 4 and 5, row "FPN": Faster R-CNN with an FPN on ResNet-101.
_base_ = "./faster-rcnn_r50_fpn.py"

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")))
