# FEAF Table 2: stock FCOS on ResNet-50, with FEAF's ImageNet weights, box loss and limits on detections.
_base_ = ["../_base_/stock_fcos.py", "../_base_/feaf_recipe.py"]

model = dict(
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True),
    backbone=dict(
        style="pytorch", norm_cfg=dict(requires_grad=True), init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")
    ),
    bbox_head=dict(num_classes=3, loss_bbox=dict(type="GIoULoss")),
    test_cfg=dict(nms_pre=3000, nms=dict(iou_threshold=0.6), max_per_img=500),
)
