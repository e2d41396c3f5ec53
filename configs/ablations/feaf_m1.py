# FEAF Table 3: the lateral block is one 1×1 conv, as in an FPN.
_base_ = "../feaf_detnet49_uavdt.py"

model = dict(neck=dict(block=dict(type="M_1")))
