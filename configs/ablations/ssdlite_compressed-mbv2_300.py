# MobileNet Table IV: Compressed MobileNetV2 at 300 pixels.
_base_ = "../ssdlite_compressed-mbv2_224.py"

model = dict(bbox_head=dict(anchor_generator=dict(input_size=300)))
_base_.train_dataloader.dataset.pipeline[2].size = 300
_base_.val_dataloader.dataset.pipeline[1].scale = _base_.test_dataloader.dataset.pipeline[1].scale = (300, 300)
