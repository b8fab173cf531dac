"""Make a spec of a layer table, or a model of a trained Keras or ONNX network."""

import sys
from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.cli import options
from unetspec.diagnostics import render


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a table, or `-` for standard input; or a .keras, .h5, .json or .onnx file",
    )
    parser.add_argument(
        "-o",
        "--out",
        metavar="PATH",
        help="the spec file or the model folder; a spec is printed by default",
    )
    parser.add_argument(
        "--input",
        metavar="299x299x1",
        help="the input's shape, channels last, if the file lacks it",
    )
    options.add_overwrite(parser, "replace what is at PATH")
    trained = parser.add_argument_group("for a trained network")
    trained.add_argument("--weights", metavar="FILE", help="the weights of an architecture JSON")
    trained.add_argument(
        "--layer",
        type=options.assignment,
        action="append",
        default=[],
        metavar="NAME=ROW",
        help="a row that stands for a Keras layer, such as a Lambda",
    )
    trained.add_argument(
        "--labels",
        metavar="0,255",
        help="the value to write for each class, or `none` for plain numbers",
    )
    trained.add_argument(
        "--normalise",
        choices=("image", "none"),
        help="what `predict` does to each image first [none]",
    )
    trained.add_argument(
        "--trained-with",
        choices=("tensorflow", "theano"),
        help="for a Keras 1 file that does not say",
    )


def run(arguments: Namespace) -> None:
    given = options.picked(arguments, "weights", "input", "labels", "normalise", "trained_with")
    imported = api.import_file(arguments.file, layers=dict(arguments.layer), **given)
    network = imported.network if isinstance(imported, api.Model) else imported
    if arguments.out in (None, "-"):
        print(network.text, end="")
    else:
        print(path := imported.save(arguments.out, overwrite=arguments.overwrite))
        network = api.load(path)  # so that findings name the file
    for line in network.assumed:
        print(f"assumed: {line}", file=sys.stderr)
    if findings := network.check().diagnostics:
        print(render(findings), file=sys.stderr)
