# Stock RetinaNet on ResNet-50, with FEAF's ImageNet weights and limits on detections.
_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../_base_/feaf_recipe.py"]

model = dict(
    backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    bbox_head=dict(num_classes=3),
    test_cfg=dict(nms_pre=3000, max_per_img=500),
)
