"""Write the layer table for a paper, with sizes, parameters and skips."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from unetspec import api
from unetspec.cli import options

FORMATS = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


def declare(parser: ArgumentParser) -> None:
    options.add_sized_spec(parser)
    parser.add_argument(
        "--format", choices=FORMATS.values(), help="by default that of FILE's suffix, or markdown"
    )
    parser.add_argument("-o", "--out", metavar="FILE", help="by default, standard output")


def run(arguments: Namespace) -> None:
    chosen = arguments.format or FORMATS.get(Path(arguments.out or "").suffix.lower(), "markdown")
    network = api.load(arguments.spec, **dict(arguments.set))
    options.emit(network.table(chosen, arguments.input), arguments)
