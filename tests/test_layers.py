import ast

from helpers import ROOT

LAYERS = ["cli", "workflows", "deploy", "inference", "engine", "evaluation", "datasets", "models", "upstream"]


def test_imports_run_one_way():
    upwards = []
    for path in (ROOT / "mmdet_uav").rglob("*.py"):
        own = path.relative_to(ROOT / "mmdet_uav").parts[0]
        above = LAYERS[: LAYERS.index(own)] if own in LAYERS else [] if own.startswith("__") else LAYERS
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(
                tuple(f"mmdet_uav.{name}" for name in above)
            ):
                upwards.append((path.name, node.module))
    assert upwards == []
