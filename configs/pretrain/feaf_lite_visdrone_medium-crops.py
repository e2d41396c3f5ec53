# The second stage of the ready-made model, which starts from the weights of the first.
_base_ = "./feaf_lite_visdrone_small-crops.py"

model = dict(test_cfg=dict(vote_iou=0.6))

# A quarter of VisDrone's buses do not fit in the first stage's crops.
_base_.train_dataloader.dataset.pipeline[2].update(size=256, per_frame=16)

randomness = dict(seed=1)  # other crops than the first stage's
train_cfg = dict(max_iters=12_000, val_interval=12_000)
optim_wrapper = dict(optimizer=dict(lr=4e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=200),
    dict(type="LinearLR", start_factor=1, end_factor=0.005, by_epoch=False, begin=3000, end=12_000),
]
