# ImageNet in data/imagenet, with a folder for each class under train/ and val/.
_base_ = ["mmpretrain::_base_/datasets/imagenet_bs32_pil_resize.py", "mmpretrain::_base_/default_runtime.py"]

custom_imports = dict(imports=["mmdet_uav"])
model = dict(
    type="ImageClassifier",
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead", num_classes=1000, loss=dict(type="CrossEntropyLoss"), topk=(1, 5)),
)
train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type="CustomDataset",
        data_root="data/imagenet",
        data_prefix="train",
        pipeline=_base_.train_pipeline,
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(
        _delete_=True, type="CustomDataset", data_root="data/imagenet", data_prefix="val", pipeline=_base_.test_pipeline
    )
)
val_cfg = dict()
test_cfg = dict()
auto_scale_lr = dict(base_batch_size=256)
