# FEAF Table 3: the lateral block is two 3×3 convs.
_base_ = "../feaf_detnet49_uavdt.py"

model = dict(neck=dict(block=dict(type="M_2")))
