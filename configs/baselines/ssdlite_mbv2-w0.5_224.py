# MobileNet Table IV: MobileNetV2 at width 0.5. Our backbone's control layout scales the last conv as the paper does.
_base_ = "./ssdlite_mbv2_224.py"

model = dict(
    backbone=dict(type="CompressedMobileNetV2", arch="mobilenetv2", widen_factor=0.5),
    neck=dict(in_channels=(48, 640), out_channels=(48, 640, 512, 256, 256, 128)),
    bbox_head=dict(in_channels=(48, 640, 512, 256, 256, 128)),
)
