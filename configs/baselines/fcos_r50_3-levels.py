# FEAF Table 2: FCOS on ResNet-50 without the levels at strides 64 and 128.
_base_ = "./fcos_r50.py"

model = dict(
    neck=dict(num_outs=3), bbox_head=dict(strides=[8, 16, 32], regress_ranges=((-1, 64), (64, 128), (128, 1e8)))
)
