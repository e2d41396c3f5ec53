# Faster R-CNN for training on small crops. The stock 512 RoIs are for a whole frame, and double a step's time on a CPU.
_base_ = "./faster-rcnn_r50_fpn.py"

model = dict(train_cfg=dict(rcnn=dict(sampler=dict(num=64))))
