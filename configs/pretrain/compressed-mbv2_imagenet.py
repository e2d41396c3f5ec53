# The second paper's ImageNet pre-training. Run it with `mim train mmpretrain`. The paper names no number of epochs.
_base_ = "../_base_/imagenet.py"

model = dict(backbone=dict(type="mmdet.CompressedMobileNetV2", out_indices=(7,)), head=dict(in_channels=1280))
optim_wrapper = dict(optimizer=dict(type="RMSprop", lr=0.045, alpha=0.9, momentum=0.9, eps=1.0, weight_decay=4e-5))
param_scheduler = dict(type="StepLR", step_size=1, gamma=0.98)
train_cfg = dict(by_epoch=True, max_epochs=300, val_interval=1)
