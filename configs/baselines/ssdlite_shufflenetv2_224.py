# MobileNet Table III: ShuffleNetV2. The source of our other weights has none for it, so it starts at random.
_base_ = "./ssdlite_mbv2_224.py"

model = dict(
    backbone=dict(_delete_=True, type="ShuffleNetV2Backbone"),
    neck=dict(in_channels=(232, 1024), out_channels=(232, 1024, 512, 256, 256, 128)),
    bbox_head=dict(in_channels=(232, 1024, 512, 256, 256, 128)),
)
