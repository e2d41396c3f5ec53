model = dict(
    type="FCOS",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type="DetNet49",
        out_indices=(1, 2, 3),
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.tv_in1k"),
    ),
    neck=dict(type="MSEBNeck", in_channels=[512, 1024, 1024], out_channels=256, num_outs=3, block=dict(type="MSEB")),
    bbox_head=dict(
        type="FCOSHead",
        num_classes=3,
        in_channels=256,
        feat_channels=256,
        stacked_convs=4,
        strides=[8, 16, 16],
        regress_ranges=((0, 64), (64, 256), (256, 1e8)),
        center_sampling=False,
        centerness_on_reg=False,
        loss_cls=dict(type="FocalLoss", use_sigmoid=True, gamma=2.0, alpha=0.25),
        loss_bbox=dict(type="GIoULoss"),
        loss_centerness=dict(type="CrossEntropyLoss", use_sigmoid=True),
    ),
    test_cfg=dict(
        nms_pre=3000, min_bbox_size=0, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.6), max_per_img=500
    ),
)
