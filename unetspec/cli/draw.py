"""Draw the network as a figure for a paper."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    options.add_sized_spec(parser)
    parser.add_argument(
        "-o", "--out", required=True, metavar="FILE", help="ends in .svg, .pdf or .png"
    )


def run(arguments: Namespace) -> None:
    print(api.load(arguments.spec, **dict(arguments.set)).draw(arguments.out, arguments.input))
