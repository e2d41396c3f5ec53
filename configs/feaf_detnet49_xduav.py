# FEAF as published, on XDUAV in data/XDUAV.
_base_ = "./feaf_detnet49_uavdt.py"

_xduav = dict(data_root="data/XDUAV", metainfo=dict(classes=["car", "bus", "truck", "motor", "bicycle", "tanker"]))

model = dict(bbox_head=dict(num_classes=6))
train_dataloader = dict(dataset=dict(**_xduav, skip_groups=[]))
val_dataloader = test_dataloader = dict(dataset=_xduav)
del _xduav
