"""check, convert and eval."""

import argparse
import sys
from pathlib import Path

from mmdet_uav.cli.arguments import DATA_HELP, MODEL_HELP, Commands, add_classes, add_command, add_json, print_report
from mmdet_uav.engine.configs import load_config
from mmdet_uav.evaluation.protocols import PROTOCOLS
from mmdet_uav.workflows.check import check as check_data
from mmdet_uav.workflows.convert import convert as convert_data
from mmdet_uav.workflows.evaluate import evaluate


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, check)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--config", help="also find boxes that are too small for this config")
    parser.add_argument("--out", type=Path, default="work_dirs/check", metavar="DIR", help="for the contact sheet")
    add_classes(parser)
    add_json(parser)

    parser = add_command(commands, convert)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--copy", action="store_true", help="copy the images, and do not link to them")
    add_classes(parser)

    parser = add_command(commands, eval_)
    parser.add_argument("subject", metavar="MODEL|RESULTS", help=f"{MODEL_HELP}; COCO results; or a toolkit's folder")
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--protocol", choices=PROTOCOLS, default="coco")
    parser.add_argument("--split", choices=["train", "val", "test"], help="by default val, or else test")
    parser.add_argument("--out", type=Path, default="work_dirs/eval", metavar="DIR", help="for the plot")
    add_classes(parser)
    add_json(parser)


def check(arguments: argparse.Namespace) -> int:
    """Count a data set's boxes, find its problems and draw a contact sheet."""
    cfg = load_config(arguments.config) if arguments.config else None
    checkup = print_report(lambda: check_data(arguments.data, arguments.out, cfg, arguments.classes), arguments.json)
    return int(any(problem.is_error for problem in checkup.data.problems))


def convert(arguments: argparse.Namespace) -> None:
    """Write a data set as COCO."""
    for path in convert_data(arguments.data, arguments.out, arguments.classes, copy=arguments.copy):
        print(f"Wrote {path}")


def eval_(arguments: argparse.Namespace) -> None:
    """Score a model, or another detector's results."""
    choices = dict(protocol=arguments.protocol, classes=arguments.classes, split_name=arguments.split)
    score = print_report(lambda: evaluate(arguments.subject, arguments.data, **choices), arguments.json)
    plot = arguments.out / "precision_recall.png"
    score.plot(plot)
    print(f"Precision against recall: {plot}", file=sys.stderr)
