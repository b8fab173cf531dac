"""Versions that no longer install beside ours. Their definitions are written out here."""

import json

import h5py
import numpy as np
import pytest
from scipy import signal, special

import unetspec
from tests.porting.support import assert_close, outputs
from tests.support import noise


def theano_unet(file, x):
    """The retina network, channels first, with convolutions in the strict sense."""

    def conv(x, number):
        kernel, bias = (own[()] for own in file[f"convolution2d_{number}"].values())
        sums = [
            sum(signal.convolve(a, b, "same") for a, b in zip(x, own, strict=True))
            for own in kernel
        ]
        return np.maximum(np.array(sums) + bias[:, None, None], 0)

    def pool(x):
        return x.reshape(len(x), -1, 2, x.shape[2] // 2, 2).max((2, 4))

    def join(x, skip):
        return np.concatenate([x.repeat(2, 1).repeat(2, 2), skip])

    top = conv(conv(x, 1), 2)
    middle = conv(conv(pool(top), 3), 4)
    x = conv(conv(join(conv(conv(pool(middle), 5), 6), middle), 7), 8)
    return special.softmax(conv(conv(conv(join(x, top), 9), 10), 11), 0)


def test_the_retina_network(data, cli, tmp_path):
    folder, x = data / "keras1_retina", np.abs(noise(12, 16, 1)) / 3
    status, _, said = cli(
        "import",
        folder / "architecture.json",
        "--weights",
        folder / "best_weights.h5",
        "-o",
        tmp_path / "model",
    )
    assert status == 0 and "theano" in said
    with h5py.File(folder / "best_weights.h5") as file:
        expected = np.moveaxis(theano_unet(file, np.moveaxis(x, -1, 0)), 0, -1)
    found = unetspec.load_model(tmp_path / "model").predict(
        x, probabilities=True, precision="float32"
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def sequential(folder, version, layers, weights):
    layers[0][1]["batch_input_shape"] = [None, 4, 4, 1]
    config = [
        {"class_name": kind, "config": {"name": f"l{at}", **own}}
        for at, (kind, own) in enumerate(layers)
    ]
    with h5py.File(folder / "old.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": config})
        file.attrs["keras_version"], file.attrs["layer_names"] = version, [b"l0"]
        file.create_group("l0").attrs["weight_names"] = [
            f"w{at}".encode() for at in range(len(weights))
        ]
        for at, values in enumerate(weights):
            file[f"l0/w{at}"] = np.array(values, np.float32)
    return unetspec.import_file(folder / "old.h5")


def test_bilinear_upsampling_before_tensorflow_2(tmp_path):
    import tensorflow as tf

    layers, x = [("UpSampling2D", {"size": [2, 3], "interpolation": "bilinear"})], noise(1, 4, 4, 1)
    assert_close(
        outputs(sequential(tmp_path, "2.2.4", layers, []), x),
        tf.compat.v1.image.resize_bilinear(x, (8, 12)),
    )


@pytest.mark.parametrize(("version", "divisor"), [("1.0.5", 4.5), ("1.2.2", 4.5**0.5)])
def test_the_first_batch_norms_stored_a_deviation(tmp_path, version, divisor):
    layers, x = [("BatchNormalization", {"epsilon": 0.5, "mode": 0})], noise(1, 4, 4, 1)
    model = sequential(tmp_path, version, layers, [[2], [1], [3], [4]])
    assert_close(outputs(model, x), 2 * (x - 3) / divisor + 1)
