"""Validate specs, and print their layer table, valid sizes and cost."""

import json
from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("specs", nargs="+", metavar="SPEC", help=options.SPEC_HELP)
    options.add_params(parser)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--input", metavar="400x400", help="check at this size")
    size.add_argument(
        "--output", metavar="512x512", help="check at the smallest input that covers this"
    )
    parser.add_argument(
        "--batch", type=int, default=1, metavar="N", help="the batch for the memory figures"
    )
    parser.add_argument(
        "--json", action="store_true", help="print an object, or a list for several specs"
    )


def run(arguments: Namespace) -> int:
    sizes = options.picked(arguments, "input", "output", "batch")
    reports = [api.check(spec, params=dict(arguments.set), **sizes) for spec in arguments.specs]
    if arguments.json:
        objects = [report.to_json() for report in reports]
        print(json.dumps(objects if objects[1:] else objects[0], indent=1))
    else:
        print(*reports, sep="\n\n")
    return int(not all(report.ok for report in reports))
