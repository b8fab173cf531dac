"""Show the bundled specs with their size and cost."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.reports.check import overview


def declare(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    print(overview([api.check(name) for name in api.list_specs()]))
