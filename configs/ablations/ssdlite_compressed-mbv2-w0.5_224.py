# MobileNet Table IV: Compressed MobileNetV2 at width 0.5.
_base_ = "../ssdlite_compressed-mbv2_224.py"

model = dict(backbone=dict(widen_factor=0.5), bbox_head=dict(in_channels=(48, 160, 640)))
