"""Run with KERAS_BACKEND set: fits, saves and reloads generated code, and verifies it."""

import sys
from pathlib import Path

import keras
import numpy as np

import unetspec
from tests.support import TINY, noise

folder = Path(sys.argv[1])
for network, x in [
    (unetspec.loads(TINY), noise(2, 16, 24, 1)),
    (unetspec.load(Path(__file__).with_name("every_helper.yaml")), noise(2, 12, 13, 10, 2)),
]:
    model = network.build("keras")
    model.summary()
    before = model.predict(x, verbose=0)
    model.compile("adam", keras.tree.map_structure(lambda _: "mse", before))
    model.fit(x, keras.tree.map_structure(np.zeros_like, before), epochs=2, verbose=0)
    model.save(folder / "model.keras")
    reloaded = keras.saving.load_model(folder / "model.keras")
    old, new, again = (
        keras.tree.flatten(y)
        for y in (before, model.predict(x, verbose=0), reloaded.predict(x, verbose=0))
    )
    assert not np.allclose(old[0], new[0])
    for a, b in zip(new, again, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)
result = network.verify([12, 13, 10])
assert result.ok, str(result)
print("done on", keras.backend.backend())
