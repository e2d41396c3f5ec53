# FEAF Table 2: FCOS on DetNet-49, with a plain FPN.
_base_ = "../feaf_detnet49_uavdt.py"

model = dict(neck=dict(_delete_=True, type="FPN", in_channels=[512, 1024, 1024], out_channels=256, num_outs=3))
