# FEAF's network for your own data: trained on crops and tested on whole frames, both at native resolution.
_base_ = ["./_base_/feaf_model.py", "./_base_/crops_recipe.py"]

model = dict(
    bbox_head=dict(type="TinyBoxFCOSHead", center_sampling=True, centerness_on_reg=True),
    test_cfg=dict(score_thr=0.02),
)
