"""mmdet imports MMPreTrain where it is installed, whose multimodal models crash on import beside transformers 5.

The `litert` extra brings transformers 5. This has to run before `mmdet.models` is imported.
"""

import importlib
from importlib.util import find_spec

if find_spec("mmpretrain") and find_spec("transformers"):
    dependency = importlib.import_module("mmpretrain.utils.dependency")
    if dependency.satisfy_requirement("transformers>=5"):
        vars(dependency)["WITH_MULTIMODAL"] = False
