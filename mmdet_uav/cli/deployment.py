"""predict, export and pack."""

import argparse
import re
import signal
from pathlib import Path

from mmdet_uav.cli.arguments import DATA_HELP, MODEL_HELP, Commands, add_classes, add_command
from mmdet_uav.engine.configs import load_config
from mmdet_uav.hardware import PRECISIONS
from mmdet_uav.inference.detector import Detector
from mmdet_uav.inference.runtimes import EXPORT_SUFFIXES
from mmdet_uav.workflows.export import export as export_model
from mmdet_uav.workflows.pack import pack as pack_model
from mmdet_uav.workflows.predict import predict as predict_files


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, predict)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("source", type=Path, metavar="IMAGE|FOLDER|VIDEO")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--score-threshold", type=float, help="by default the model's own, which gave the best F1")
    parser.add_argument("--tile", type=int, metavar="PIXELS", help="the longest side that is run whole")
    parser.add_argument("--device", help="cpu, cuda:0 and so on; by default the best")
    parser.add_argument("--precision", choices=["auto", *PRECISIONS], default="auto")
    parser.add_argument("--no-pictures", action="store_true", help="write only the JSON and CSV files")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")

    parser = add_command(commands, export)
    parser.add_argument("model", help="a model.pth or a checkpoint")
    parser.add_argument("--format", choices=EXPORT_SUFFIXES, required=True)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="PATH", help="a .onnx, .xml or .tflite file, or a folder"
    )
    parser.add_argument("--int8", action="store_true", help="quantise, calibrated on --data")
    parser.add_argument("--data", help=f"{DATA_HELP}, for the AP before and after; or a folder of images")
    parser.add_argument("--size", type=_size, metavar="WxH", help="LiteRT's input, by default 1024x576")

    parser = add_command(commands, pack)
    parser.add_argument("config")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path, help="the model file to write")
    add_classes(parser)


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(\d+)[x×](\d+)", text.lower())
    if not sides or not all(128 <= int(side) <= 4096 for side in sides.groups()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1024x576, with sides of 128 to 4096")
    return int(sides[1]), int(sides[2])


def predict(arguments: argparse.Namespace) -> None:
    """Find vehicles in an image, a folder or a video. Writes pictures or a video, JSON, CSV and counts."""
    choices = {name: getattr(arguments, name) for name in ("score_threshold", "tile", "device", "precision")}
    detector = Detector(arguments.model, **choices)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the video is closed and plays
    try:
        pictures = not arguments.no_pictures
        print(
            predict_files(detector, arguments.source, arguments.out, pictures=pictures, overwrite=arguments.overwrite)
        )
    finally:
        signal.signal(signal.SIGTERM, before)


def export(arguments: argparse.Namespace) -> None:
    """Write a model as ONNX, OpenVINO or LiteRT, and check it against PyTorch."""
    choices = dict(int8=arguments.int8, data=arguments.data, size=arguments.size)
    print(export_model(arguments.model, arguments.format, arguments.out, **choices))


def pack(arguments: argparse.Namespace) -> None:
    """Join weights that stock MMDetection trained with their config, as a model file."""
    pack_model(load_config(arguments.config), arguments.checkpoint, arguments.out, arguments.classes)
    print(f"Wrote {arguments.out}")
