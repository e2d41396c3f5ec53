# Compressed MobileNetV2 with SSDLite, at width 1.0 and 224 pixels.
_base_ = "./_base_/ssdlite_recipe.py"

model = dict(
    type="SingleStageDetector",
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        type="CompressedMobileNetV2",
        widen_factor=1.0,
        out_indices=(4, 6, 7),
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/mobilenetv2_100.ra_in1k"),
    ),
    bbox_head=dict(
        type="SSDLiteHead",
        num_classes=7,
        in_channels=(96, 320, 1280),
        anchor_generator=dict(
            type="FittedAnchorGenerator",
            input_size=224,
            strides=[16, 32, 32],
            # Width and height of each map's anchors. --data fits as many to its boxes.
            sizes=[[[6, 8], [9, 13], [13, 17], [17, 23]], [[25, 33]], [[42, 54]]],
        ),
    ),
    train_cfg=dict(
        assigner=dict(
            type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, min_pos_iou=1e-6, gt_max_assign_all=False
        ),
        neg_pos_ratio=3,
        smoothl1_beta=1.0,
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=1000, min_bbox_size=0, score_thr=0.02, nms=dict(type="nms", iou_threshold=0.6), max_per_img=500
    ),
)
