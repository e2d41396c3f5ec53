# MobileNet Table IV: Compressed MobileNetV2 at width 1.4.
_base_ = "../ssdlite_compressed-mbv2_224.py"

model = dict(backbone=dict(widen_factor=1.4), bbox_head=dict(in_channels=(136, 448, 1792)))
