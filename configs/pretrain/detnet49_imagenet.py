# ImageNet pre-training for DetNet-49, on ResNet's usual schedule. Run it with `mim train mmpretrain`.
_base_ = "../_base_/imagenet.py"

model = dict(backbone=dict(type="mmdet.DetNet49", out_indices=(3,)), head=dict(in_channels=1024))
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=1e-4))
param_scheduler = dict(type="MultiStepLR", milestones=[30, 60, 90], gamma=0.1)
train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=1)
