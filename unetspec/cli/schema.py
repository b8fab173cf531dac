"""Print the JSON Schema of a spec, for editors."""

import json
from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--out", metavar="FILE", help="by default, standard output")


def run(arguments: Namespace) -> None:
    options.emit(json.dumps(api.schema(), indent=1) + "\n", arguments)
