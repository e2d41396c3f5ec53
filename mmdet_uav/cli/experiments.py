"""demo, benchmark and compare."""

import argparse
from pathlib import Path

import numpy as np

from mmdet_uav.cli.arguments import (
    DATA_HELP,
    Commands,
    add_cfg_options,
    add_classes,
    add_command,
    add_json,
    print_report,
    whole_number,
)
from mmdet_uav.datasets.synthetic import draw_scene
from mmdet_uav.images import read_image
from mmdet_uav.workflows.benchmark import benchmark as time_models
from mmdet_uav.workflows.compare import OWN_RECIPE
from mmdet_uav.workflows.compare import compare as compare_configs
from mmdet_uav.workflows.demo import STEPS
from mmdet_uav.workflows.demo import demo as run_demo


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, demo)
    parser.add_argument("--out", type=Path, default="work_dirs/demo", metavar="DIR")
    parser.add_argument("--iters", type=whole_number(1), default=STEPS, help="optimiser steps")

    parser = add_command(commands, benchmark)
    parser.add_argument("targets", nargs="+", metavar="MODEL|CONFIG")
    parser.add_argument("--image", help="a real frame; by default a synthetic one of 1024×540")
    parser.add_argument("--against", metavar="MODEL|CONFIG", help="what runs on the stock path; by default the first")
    parser.add_argument("--rounds", type=whole_number(1), default=5, help="turns for each path")
    add_json(parser)

    parser = add_command(commands, compare)
    parser.add_argument("configs", nargs="+", metavar="CONFIG", help="ours, or stock MMDetection's")
    parser.add_argument("--data", required=True, help=DATA_HELP)
    add_classes(parser)
    parser.add_argument("--iters", type=whole_number(1), help="optimiser steps for each")
    parser.add_argument("--seed", type=whole_number(0), default=0)
    parser.add_argument(
        "--recipe",
        metavar="CONFIG",
        help=f"whose crops, optimiser and schedule all share (by default the first's), or '{OWN_RECIPE}'",
    )
    parser.add_argument(
        "--own", action="append", default=[], metavar="CONFIG", help="one more config, which keeps its own recipe"
    )
    parser.add_argument("--out", "--work-dir", type=Path, default="work_dirs/compare", metavar="DIR")
    add_cfg_options(parser)


def demo(arguments: argparse.Namespace) -> None:
    """Train FEAF on synthetic scenes, score it on unseen ones and draw its boxes."""
    print(run_demo(arguments.out, arguments.iters))


def benchmark(arguments: argparse.Namespace) -> None:
    """Parameters, FLOPs, memory access cost and latency by stage, beside MMDetection's own inference."""
    frame = read_image(arguments.image) if arguments.image else draw_scene(np.random.default_rng(0), (1024, 540))[0]
    choices = dict(against=arguments.against, rounds=arguments.rounds)
    print_report(lambda: time_models(arguments.targets, frame, **choices), arguments.json)


def compare(arguments: argparse.Namespace) -> int:
    """Train several configs on the same data, crops, seed and budget, and write one table and plot."""
    choices = {name: getattr(arguments, name) for name in ("classes", "iters", "seed", "recipe", "own")}
    comparison = compare_configs(
        arguments.configs, arguments.data, arguments.out, options=arguments.cfg_options, **choices
    )
    print(f"{comparison}\n\nWrote compare.md, compare.csv and compare.png in {arguments.out}")
    return int(bool(comparison.failed))
