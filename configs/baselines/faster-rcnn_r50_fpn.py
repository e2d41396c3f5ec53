# Stock Faster R-CNN with an FPN on ResNet-50, with FEAF's ImageNet weights and limit on detections.
_base_ = ["mmdet::_base_/models/faster-rcnn_r50_fpn.py", "../_base_/feaf_recipe.py"]

model = dict(
    backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    roi_head=dict(bbox_head=dict(num_classes=3)),
    test_cfg=dict(rcnn=dict(max_per_img=500)),
)
