"""The checker's speed: beside torchinfo, against the number of rows, and on hostile specs."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import interleaved, run, unetspec

TORCHINFO = """
import torch, torchinfo
from generated.torch.unet2d import build_model
with torch.device("meta"):
    torchinfo.summary(build_model(), (1, 1, 400, 400), device="meta")
"""


def long_spec(rows):
    unit = [
        "name: s{0}, op: conv, filters: 8, kernel: 3, padding: same, norm: "
        "batch_norm, activation: relu",
        "op: max_pool, kernel: 2, expect: [32, 32, 8]",
        "op: conv_transpose, filters: 8, kernel: 3, stride: 2, padding: same",
        "op: concat, from: [prev, s{0}]",
    ]
    lines = (f"  - {{{row.format(index)}}}\n" for index in range(rows // 4) for row in unit)
    return f"name: long\ninputs: {{image: [64, 64, 1]}}\nlayers:\n{''.join(lines)}"


def in_process(text):
    import unetspec

    start = time.perf_counter()
    assert unetspec.loads(text).check().ok
    return time.perf_counter() - start


def main():
    bombs = "import json; from tests.language.test_limits import BOMBS; print(json.dumps(BOMBS))"
    with TemporaryDirectory() as folder:
        for name, text in json.loads(run("-c", bombs).output).items():
            (path := Path(folder, "bomb.yaml")).write_text(text)
            seconds, peak, _ = unetspec("check", path, status=1)
            print(f"refusing {name}: {seconds:.2f} s, {peak / 1e6:.0f} MB")
    contenders = {
        "unetspec check unet2d": lambda: unetspec("check", "unet2d").seconds,
        "torchinfo on the meta device": lambda: run("-c", TORCHINFO).seconds,
        "importing yaml, pydantic and jinja2": lambda: (
            run("-c", "import yaml, jinja2; from pydantic import BaseModel").seconds
        ),
        "unetspec generate unet2d": lambda: unetspec("generate", "unet2d").seconds,
        **{f"{n} rows, from Python": lambda n=n: in_process(long_spec(n)) for n in (200, 2000)},
    }
    for name, seconds in interleaved(contenders, rounds=7).items():
        print(f"{name}: {seconds:.3f} s")


if __name__ == "__main__":
    main()
