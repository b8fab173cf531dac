"""Write a model as plain PyTorch, Keras or ONNX, and compare its outputs."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder")
    parser.add_argument("--to", required=True, choices=(*options.BACKENDS, "onnx"))
    parser.add_argument(
        "-o", "--out", required=True, metavar="DIR", help="the folder to write into"
    )
    parser.add_argument(
        "--optimize",
        action="store_true",
        help="write the form that runs fastest, which cannot be trained on",
    )
    options.add_overwrite(parser, "replace an earlier export")


def run(arguments: Namespace) -> None:
    model = api.load_model(arguments.model)
    print(
        model.export(
            arguments.to, arguments.out, **options.picked(arguments, "optimize", "overwrite")
        )
    )
