# FEAF Table 2: FCOS on DetNet-59, with a plain FPN. The paper gives no ranges for four levels.
_base_ = "./fcos_detnet49.py"

model = dict(
    backbone=dict(type="DetNet59", out_indices=(1, 2, 3, 4)),
    neck=dict(in_channels=[512, 1024, 1024, 1024], num_outs=4),
    bbox_head=dict(strides=[8, 16, 16, 16], regress_ranges=((0, 64), (64, 128), (128, 256), (256, 1e8))),
)
