# FEAF's network for your own data: trained on crops and tested on whole frames, both at native resolution.
_base_ = ["./_base_/feaf_model.py", "./_base_/crops_recipe.py"]

model = dict(
    backbone=dict(init_cfg=dict(checkpoint="hf://facebook/detr-resnet-50")),  # a ResNet-50 that has learnt to detect
    bbox_head=dict(
        type="SoftLabelFCOSHead",
        centerness_on_reg=True,
        loss_cls=dict(_delete_=True, type="QualityFocalLoss", use_sigmoid=True, beta=2.0),
        loss_bbox=dict(loss_weight=2.0),
    ),
    train_cfg=dict(assigner=dict(type="TinyBoxAssigner", topk=13)),
    test_cfg=dict(vote_iou=0.6),
)

_base_.train_dataloader.dataset.pipeline[2].update(size=160)
train_dataloader = dict(batch_size=12)
auto_scale_lr = dict(base_batch_size=12)

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="ConvMuon", lr=1.5e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.07))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=150),
    dict(type="LinearLR", start_factor=1, end_factor=0.005, by_epoch=False, begin=1200, end=3000),
]
