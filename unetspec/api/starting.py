"""First steps: a starter spec, and a whole run on made-up images."""

from pathlib import Path

from unetspec.api.arguments import PathLike, optional_path
from unetspec.api.network import load, train_flags
from unetspec.diagnostics import UnetspecError, UsageError
from unetspec.diagnostics.wording import printable
from unetspec.spec.training import read_ignore

DEMO_STEPS = 200
DEMO_MARKER = "net.yaml"


def new(
    data: PathLike | None = None,
    *,
    images: PathLike | None = None,
    labels: PathLike | None = None,
    dims: int | None = None,
    depth: int | None = None,
    ignore: object = None,
    name: str = "unet",
) -> str:
    """The text of a U-Net spec that suits the data, if there is any, and this machine."""
    from unetspec.engines import choose_backend, sees_gpu
    from unetspec.spec.starter import TYPICAL_SHAPE, Needs, starter_spec

    if dims is not None and dims not in TYPICAL_SHAPE:
        raise UsageError("dims is 1, 2 or 3")
    gpu = sees_gpu(choose_backend(None))
    if data is None and images is None:
        return starter_spec(name, Needs(TYPICAL_SHAPE[dims or 2], gpu=gpu), depth)
    from unetspec.data.dataset import load_dataset
    from unetspec.data.layouts import DataSource

    flags = train_flags({"ignore": ignore})
    source = DataSource(*map(optional_path, (data, images, labels)))
    dataset = load_dataset(source, dims, ignore=read_ignore(flags["ignore"]) if flags else None)
    assert dataset.labels is not None
    notes = [*map(printable, dataset.summary()), f"sized for {'a GPU' if gpu else 'a CPU'}"]
    needs = Needs(
        dataset.median_shape,
        dataset.spacing,
        dataset.channels,
        len(dataset.labels.values),
        gpu,
        notes,
    )
    text = starter_spec(name, needs, depth)
    return text + "".join(f"train: {{{key}: {value}}}\n" for key, value in flags.items())


def demo(
    out: PathLike = "unetspec-demo", *, backend: str | None = None, steps: int = DEMO_STEPS
) -> str:
    """Checks, generates, trains and predicts. Returns a summary that names the picture."""
    from unetspec.atomic import write_atomically
    from unetspec.console import Console
    from unetspec.data.synthetic import write_cells
    from unetspec.engines import choose_backend, engine_class

    folder, console, chosen = Path(out), Console(), choose_backend(backend)
    engine_class(chosen)
    spec = new(depth=3, name="demo")
    is_ours = (folder / DEMO_MARKER).is_file() and (folder / DEMO_MARKER).read_text("utf-8") == spec
    if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
        raise UnetspecError(f"{folder} is in use; give the demo an empty folder with -o")
    write_atomically(folder / DEMO_MARKER, spec)
    network = load(folder / DEMO_MARKER, width=8)
    console.note(f"{network.check()}\n")
    for name in ("torch", "keras"):
        write_atomically(folder / f"net_{name}.py", network.generate(name))
    write_cells(folder / "train", count=32, seed=0)
    write_cells(folder / "test", count=4, seed=1)
    model = network.train(
        folder / "train", folder / "model", backend=chosen, steps=steps, overwrite=True
    )
    masks = model.predict_files(folder / "test" / "images", folder / "predictions")
    write_atomically(folder / "demo.png", _demo_picture(folder / "test", masks))
    scores = model.evaluate(folder / "test").summary()
    return (
        f"Scores on new images (255 is cell):\n{scores}\n\nImage, truth and "
        f"prediction: {folder / 'demo.png'}"
    )


def _demo_picture(test: Path, masks: list[Path]) -> bytes:
    import numpy as np
    from PIL import Image

    from unetspec.reports.pictures import contact_sheet

    def panels(mask: Path) -> dict[str, Path]:
        return {
            "image": test / "images" / mask.name,
            "truth": test / "labels" / mask.name,
            "prediction": mask,
        }

    return contact_sheet(
        [
            {name: np.asarray(Image.open(path)) for name, path in panels(mask).items()}
            for mask in masks[:3]
        ]
    )
