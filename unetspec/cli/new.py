"""Write a starter spec that suits your data and this machine."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from unetspec import api
from unetspec.cli import options
from unetspec.diagnostics import UnetspecError


def declare(parser: ArgumentParser) -> None:
    options.add_data(parser)
    parser.add_argument(
        "--dims", type=int, choices=(1, 2, 3), help="by default the data's own, or 2"
    )
    parser.add_argument("--depth", type=int, metavar="N", help="how many times the size is halved")
    parser.add_argument("--ignore", metavar="VALUE", help="the label value of unlabelled pixels")
    parser.add_argument("-o", "--out", metavar="FILE", help="by default, standard output")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run(arguments: Namespace) -> None:
    out = Path(arguments.out or "unet")
    if arguments.out and out.is_file() and not arguments.overwrite:
        raise UnetspecError(f"{out} exists; use --overwrite to replace it")
    given = options.picked(arguments, "data", "images", "labels", "dims", "depth", "ignore")
    options.emit(api.new(**given, name=out.stem), arguments)
