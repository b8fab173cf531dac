"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from unetspec.api.model import TILING_MODES
from unetspec.atomic import write_atomically
from unetspec.diagnostics import UsageError

SPEC_HELP = "a spec file, a bundled spec's name, or a model folder"
BACKENDS = ("torch", "keras")
PRECISIONS = ("auto", "float32", "bfloat16", "float16")


def assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (sign and name.strip() and value.strip()):
        raise ArgumentTypeError(f"expected NAME=VALUE, not `{text}`")
    return name.strip(), value


def add_params(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a param",
    )


def add_sized_spec(parser: ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help=SPEC_HELP)
    add_params(parser)
    parser.add_argument("--input", metavar="400x400", help="give the sizes for this input")


def add_overwrite(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("--overwrite", action="store_true", help=help)


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="DIR",
        help="a folder with images/ and labels/, or a Decathlon or nnU-Net one",
    )
    parser.add_argument(
        "--images", metavar="PATH", help="a folder of images, or one file, in place of --data"
    )
    parser.add_argument("--labels", metavar="PATH", help="the labels of --images")


def add_engine(parser: ArgumentParser, backends: tuple[str, ...] = BACKENDS) -> None:
    parser.add_argument(
        "--backend", choices=backends, help="by default, the best one that is installed"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="auto", help="auto is mixed where that is faster"
    )


def add_prediction(parser: ArgumentParser) -> None:
    add_engine(parser, (*BACKENDS, "openvino"))
    parser.add_argument(
        "--output", metavar="NAME", help="which of the network's outputs; the first by default"
    )
    parser.add_argument(
        "--memory", metavar="2G", help="the most memory that the process, or the GPU, may use"
    )
    parser.add_argument(
        "--tiling",
        choices=TILING_MODES,
        default="auto",
        help="auto is exact where the network allows",
    )
    parser.add_argument("--flips", action="store_true", help="average over mirrored copies")


def picked(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def prediction_options(arguments: Namespace) -> dict[str, Any]:
    return picked(
        arguments, "backend", "device", "precision", "output", "memory", "tiling", "flips"
    )


def emit(text: str, arguments: Namespace) -> None:
    out = arguments.out
    if out is None or out == "-":
        print(text, end="")
    elif "spec" in arguments and Path(out).resolve() == Path(arguments.spec).resolve():
        raise UsageError("the output would replace the spec")
    else:
        write_atomically(Path(out), text)
