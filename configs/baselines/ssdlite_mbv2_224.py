# MobileNet Tables III and IV: MMDetection's MobileNetV2 and six SSD maps, under the same head, weights and recipe.
_base_ = ["../_base_/stock_ssdlite.py", "../_base_/ssdlite_recipe.py"]

model = dict(
    backbone=dict(
        norm_cfg=dict(eps=1e-5, momentum=0.1),  # those of the ImageNet weights
        init_cfg=dict(_delete_=True, type="Pretrained", checkpoint="hf://timm/mobilenetv2_100.ra_in1k"),
    ),
    bbox_head=dict(
        _delete_=True,
        type="SSDLiteHead",
        num_classes=7,
        in_channels=(96, 1280, 512, 256, 256, 128),
        anchor_generator=dict(
            type="FittedAnchorGenerator",
            input_size=224,
            strides=[16, 32, 64, 128, 256, 512],
            sizes=[
                [[6, 8], [9, 13], [13, 17], [17, 23]],
                [[25, 33]],
                [[42, 54]],
                [[63, 81]],
                [[94, 122]],
                [[142, 182]],
            ],
        ),
    ),
    train_cfg=dict(assigner=dict(min_pos_iou=1e-6)),
    test_cfg=dict(nms=dict(iou_threshold=0.6), max_per_img=500),
)
