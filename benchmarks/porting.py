"""Every bundled spec, with random weights and statistics, out to each format and back in."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import unetspec
from tests.porting.support import round_trip
from tests.support import stored_model


def main(*names):
    for name in names or unetspec.list_specs():
        with TemporaryDirectory() as folder:
            model = stored_model(Path(folder, "model"), unetspec.load(name).text, None)
            for to in ("torch", "keras", "onnx"):
                print(f"{name}, {to}: {round_trip(model, to, Path(folder, to))[1]:.1e}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
