"""Writes the mean of two stages' weights, scored on DATA. Its kernels are in fp16, to keep the package under 10 MB.

python scripts/average_model_files.py EARLIER LATER DATA OUT
"""

import sys
from pathlib import Path

from mmdet_uav.engine.model_file import file_content, open_model, save
from mmdet_uav.workflows.evaluate import evaluate


def mean_weights(earlier, later):
    for name, value in later.items():
        mean = (earlier[name] + value) / 2 if value.is_floating_point() else value
        yield name, mean.half() if mean.ndim == 4 and name.endswith("weight") else mean


if __name__ == "__main__":
    (earlier, _), (later, description) = open_model(sys.argv[1]), open_model(sys.argv[2])
    data, out = sys.argv[3], Path(sys.argv[4])
    weights = dict(mean_weights(earlier.state_dict(), later.state_dict()))
    save(file_content(description, weights), out)

    score = evaluate(out, data)
    print(score)
    scored = description.with_scores({f"coco/{name}": value for name, value in score.metrics().items()})
    save(file_content(scored, weights), out)
