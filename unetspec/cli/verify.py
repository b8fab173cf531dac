"""Run both backends on the same weights, and name the first row that differs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from unetspec import api
from unetspec.cli import options
from unetspec.diagnostics import UsageError


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC|MODEL", help=options.SPEC_HELP)
    options.add_params(parser)
    parser.add_argument("--input", metavar="64x64", help="by default, a small size that runs")


def run(arguments: Namespace) -> int:
    is_model = Path(arguments.spec).is_dir()
    if is_model and arguments.set:
        raise UsageError("--set does not apply to a model, whose weights fix its params")
    subject = (
        api.load_model(arguments.spec)
        if is_model
        else api.load(arguments.spec, **dict(arguments.set))
    )
    result = subject.verify(arguments.input)
    print(result)
    return int(not result.ok)
