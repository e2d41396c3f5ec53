# MobileNet Table IV: MobileNetV2 at width 1.4. Our backbone's control layout scales the last conv as the paper does.
_base_ = "./ssdlite_mbv2_224.py"

model = dict(
    backbone=dict(type="CompressedMobileNetV2", arch="mobilenetv2", widen_factor=1.4),
    neck=dict(in_channels=(136, 1792), out_channels=(136, 1792, 512, 256, 256, 128)),
    bbox_head=dict(in_channels=(136, 1792, 512, 256, 256, 128)),
)
