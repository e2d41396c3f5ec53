# FEAF Table 3: the lateral block is MSEB with a whole 3×3 in place of the 1×3, 3×1 pair.
_base_ = "../feaf_detnet49_uavdt.py"

model = dict(neck=dict(block=dict(type="M_3")))
