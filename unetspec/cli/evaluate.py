"""Score a model on whole labelled images."""

import json
from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder")
    options.add_data(parser)
    options.add_prediction(parser)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")


def run(arguments: Namespace) -> None:
    model = api.load_model(arguments.model, **options.prediction_options(arguments))
    evaluation = model.evaluate(**options.picked(arguments, "data", "images", "labels"))
    print(json.dumps(evaluation.to_json(), indent=1) if arguments.json else evaluation)
