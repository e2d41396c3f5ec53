# The last stage of feaf-lite-visdrone. `make ready-made` trains its bases first, and starts this from those weights.
_base_ = "./pretrain/feaf_lite_visdrone_medium-crops.py"

# More context and more empty ground: in small crops, a zebra crossing passes for a part of a truck.
_base_.train_dataloader.dataset.pipeline[2].update(size=384, per_frame=8, on_vehicle=0.7, turn=0.25)
_base_.train_dataloader.dataset.pipeline[3].update(night=0.15, blur=0.15, compression=0.15)
train_dataloader = dict(batch_size=6)
auto_scale_lr = dict(base_batch_size=6)

randomness = dict(seed=2)  # other crops than the earlier stages'
train_cfg = dict(max_iters=10_000, val_interval=10_000)
optim_wrapper = dict(optimizer=dict(lr=2.5e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=200),
    dict(type="LinearLR", start_factor=1, end_factor=0.005, by_epoch=False, begin=2000, end=10_000),
]
