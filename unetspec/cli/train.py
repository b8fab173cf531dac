"""Train a spec on labelled images, into a model folder."""

from argparse import ArgumentParser, Namespace

from unetspec import api
from unetspec.api.network import TRAIN_FLAGS
from unetspec.cli import options

PASSED = (
    "images",
    "labels",
    "backend",
    "device",
    "precision",
    "resume",
    "overwrite",
    "init",
    "tensorboard",
)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help=options.SPEC_HELP)
    options.add_params(parser)
    options.add_data(parser)
    parser.add_argument("-o", "--out", required=True, metavar="MODEL", help="the folder to write")
    options.add_engine(parser)
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument(
        "--resume", action="store_true", help="go on from the model's last checkpoint"
    )
    existing.add_argument(
        "--overwrite", action="store_true", help="replace the model that is there"
    )
    parser.add_argument("--init", metavar="MODEL", help="start from this model's weights")
    parser.add_argument(
        "--tensorboard", action="store_true", help="write TensorBoard logs into the model"
    )
    settings = parser.add_argument_group("settings, which override the spec's `train` section")
    for key, field in TRAIN_FLAGS.items():
        default = "" if field.default is None else f" [{str(field.default).lower()}]"
        settings.add_argument(
            f"--{key.replace('_', '-')}", metavar="VALUE", help=f"{field.description}{default}"
        )


def run(arguments: Namespace) -> None:
    network = api.load(arguments.spec, **dict(arguments.set))
    model = network.train(
        arguments.data, arguments.out, **options.picked(arguments, *PASSED, *TRAIN_FLAGS)
    )
    if model.validation:
        print(f"Validation scores:\n{model.validation.summary()}\n")
    print(f"The model is in {model.folder}; report.html there shows how training went.")
