# FEAF Tables 4 and 5: Faster R-CNN on ResNet-101's fourth stage, without an FPN.
_base_ = ["mmdet::_base_/models/faster-rcnn_r50-caffe-c4.py", "../_base_/feaf_recipe.py"]

model = dict(
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True),
    backbone=dict(style="pytorch", depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")),
    roi_head=dict(
        shared_head=dict(style="pytorch", depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")),
        bbox_head=dict(num_classes=3),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=500)),
)
