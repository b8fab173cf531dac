"""Predict a file or a folder, of any size."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder")
    parser.add_argument("input", metavar="INPUT", help="an image, or a folder of images")
    parser.add_argument(
        "-o",
        "--out",
        required=True,
        metavar="OUTPUT",
        help="a file, whose suffix picks the format, or a folder",
    )
    parser.add_argument(
        "--probabilities", action="store_true", help="write float32 probabilities, not labels"
    )
    options.add_prediction(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan with its time and memory"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files in OUTPUT that are not predictions"
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="spread a Zarr job over this Dask cluster"
    )


def run(arguments: Namespace) -> None:
    chosen = options.prediction_options(arguments) | options.picked(arguments, "probabilities")
    model = api.load_model(arguments.model, **chosen)
    if arguments.dry_run:
        print(*model.plan(arguments.input, arguments.out), sep="\n")
    else:
        written = model.predict_files(
            arguments.input, arguments.out, **options.picked(arguments, "overwrite", "scheduler")
        )
        print(*written, sep="\n")
