"""Write standalone PyTorch or Keras source with build_model()."""

import sys
from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options
from unetspec.diagnostics import render


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help=options.SPEC_HELP)
    options.add_params(parser)
    parser.add_argument("--backend", choices=options.BACKENDS, default="torch")
    parser.add_argument("-o", "--out", metavar="FILE", help="by default, standard output")


def run(arguments: Namespace) -> None:
    network = api.load(arguments.spec, **dict(arguments.set))
    options.emit(network.generate(arguments.backend), arguments)
    if warnings := network.warnings():
        print(render(warnings), file=sys.stderr)
