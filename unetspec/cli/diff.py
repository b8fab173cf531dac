"""Show how two specs differ in their layers, sizes and cost."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help=options.SPEC_HELP)
    parser.add_argument("second", metavar="B", help="likewise; --set changes this one")
    options.add_params(parser)
    parser.add_argument("--input", metavar="400x400", help="compare both at this size")


def run(arguments: Namespace) -> None:
    second = api.load(arguments.second, **dict(arguments.set))
    print(api.load(arguments.first).diff(second, arguments.input))
