# FEAF as published (doi:10.3390/rs12172729), on UAVDT in data/UAVDT.
_base_ = ["./_base_/feaf_model.py", "./_base_/feaf_recipe.py"]
