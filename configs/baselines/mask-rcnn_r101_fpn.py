# FEAF Tables 4 and 5: Mask R-CNN on ResNet-101. The data has no masks, so each box stands for its own.
_base_ = ["mmdet::_base_/models/mask-rcnn_r50_fpn.py", "../_base_/feaf_recipe.py"]

model = dict(
    backbone=dict(depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")),
    roi_head=dict(bbox_head=dict(num_classes=3), mask_head=dict(num_classes=3)),
    test_cfg=dict(rcnn=dict(max_per_img=500)),
)
_base_.train_dataloader.dataset.pipeline[1].update(with_mask=True, poly2mask=False)
