"""Check, generate, train and predict on made-up images."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.api.starting import DEMO_STEPS
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--out", default="unetspec-demo", metavar="DIR", help="the folder to fill"
    )
    parser.add_argument(
        "--backend", choices=options.BACKENDS, help="by default, one that is installed"
    )
    parser.add_argument("--steps", type=int, default=DEMO_STEPS, metavar="N", help="training steps")


def run(arguments: Namespace) -> None:
    print(api.demo(arguments.out, backend=arguments.backend, steps=arguments.steps))
