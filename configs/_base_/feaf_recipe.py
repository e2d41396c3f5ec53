# The FEAF paper's recipe (section 4.1) on UAVDT. Every row of its tables shares it.
_base_ = "./runtime.py"

_resize = dict(type="Resize", scale=(1333, 800), keep_ratio=True)
_uavdt = dict(type="VehicleDataset", data_root="data/UAVDT", metainfo=dict(classes=["car", "truck", "bus"]))

train_dataloader = dict(
    batch_size=4,  # in one pass, as on each of the paper's four GPUs
    dataset=dict(
        **_uavdt,
        skip_groups=["M0207"],  # the paper's 23,258 frames; this sequence's last 314 have no labels
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            _resize,
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        **_uavdt,
        test_mode=True,
        pipeline=[dict(type="LoadImageFromFile"), _resize, dict(type="LoadAnnotations"), dict(type="PackDetInputs")],
    ),
)
test_dataloader = val_dataloader
del _resize, _uavdt

train_cfg = dict(type="StepLoop", max_iters=100_000, val_interval=10_000, images_per_step=16)
# The paper names no warm-up and no clipping. These are those of MMDetection's FCOS.
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=0.0001),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [
    dict(type="ConstantLR", factor=1 / 3, by_epoch=False, end=500),
    dict(type="MultiStepLR", milestones=[60_000, 80_000], gamma=0.1, by_epoch=False),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
