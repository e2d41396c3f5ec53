# ImageNet pre-training for DetNet-59. Run it with `mim train mmpretrain`.
_base_ = "./detnet49_imagenet.py"

model = dict(backbone=dict(type="mmdet.DetNet59", out_indices=(4,)))
