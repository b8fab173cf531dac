"""Files are written by Keras 3 and by Keras 2, whose own outputs are the truth."""

import numpy as np
import pytest

import unetspec
from tests.porting.support import assert_close, outputs
from tests.support import noise

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    library = pytest.importorskip(request.param)
    library.backend.clear_session()
    return library


def randomised(model):
    random = np.random.default_rng(0)
    for weight in model.weights:
        values = random.standard_normal(weight.shape) / max(np.prod(weight.shape[:-1]), 4) ** 0.5
        weight.assign(
            np.exp(values) if "variance" in weight.name or "gamma" in weight.name else values
        )
    return model


def imported(model, folder, form, **options):
    if form == "json":
        (folder / "net.json").write_text(model.to_json())
        model.save_weights(folder / "net.weights.h5")
        return unetspec.import_file(
            folder / "net.json", weights=folder / "net.weights.h5", **options
        )
    model.save(folder / f"net.{form}")
    return unetspec.import_file(folder / f"net.{form}", **options)


def assert_imports(model, folder, form="keras", shape=None, **options):
    found = imported(randomised(model), folder, form, **options)
    x = noise(2, *(shape or model.inputs[0].shape[1:]))
    assert_close(outputs(found, x), model(x, training=False))
    return found


def unet(keras, size=None):
    layers = keras.layers

    def twice(x, filters):
        for _ in range(2):
            x = layers.Conv2D(filters, 3, padding="same")(x)
            x = layers.Activation("relu")(layers.BatchNormalization()(x))
        return x

    image = keras.Input((size, size, 3), name="img")
    top = twice(layers.Rescaling(1 / 255)(image), 4)
    x = twice(layers.SpatialDropout2D(0.1)(layers.MaxPooling2D()(top)), 8)
    x = layers.Conv2DTranspose(4, 3, 2, "same", name="up")(x)
    x = twice(layers.concatenate([x, top]), 4)
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid", name="mask")(x))


@pytest.mark.parametrize("form", ["keras", "h5", "json"])
def test_a_unet_becomes_a_spec_that_a_person_would_keep(keras, tmp_path, form):
    text = assert_imports(unet(keras), tmp_path, form, (12, 18, 3)).network.text
    assert "batch_norm: {epsilon: 0.001, momentum: 0.01}" in text and "factor: 1/255" in text
    assert "- {name: conv2d, op: conv, repeat: 2, filters: 4}  # with conv2d_1\n" in text
    assert "from: [prev, conv2d]" in text and text.count("\n  - {") == 9


def test_without_weights_only_the_spec_is_written(keras, cli, tmp_path):
    model = unet(keras, 32)
    (tmp_path / "net.json").write_text(model.to_json())
    assert cli("import", tmp_path / "net.json", "-o", tmp_path / "net.yaml")[0] == 0
    assert unetspec.check(tmp_path / "net.yaml").parameters.total == model.count_params()


@pytest.mark.parametrize("form", ["keras", "h5"])
def test_the_stock_layers(keras, tmp_path, form):
    layers = keras.layers
    image = keras.Input((13, 16, 4))
    slope = {"alpha" if keras.__name__ == "tf_keras" else "negative_slope": 0.15}
    chains = [
        [layers.Conv2D(6, (3, 2), 2, "same", activation="swish")],
        [layers.Conv2D(6, 3, dilation_rate=2, groups=2, use_bias=False), layers.LeakyReLU()],
        [layers.ZeroPadding2D(((0, 1), (2, 1))), layers.Conv2D(2, 3, 2), layers.LeakyReLU(**slope)],
        [layers.SeparableConv2D(5, 3, 2, "same", depth_multiplier=2, activation="elu")],
        [layers.DepthwiseConv2D(3, padding="same", depth_multiplier=3), layers.ReLU(6.0)],
        [layers.Conv2DTranspose(2, 2, 3), layers.Cropping2D(((1, 0), (0, 2)))],
        [layers.Conv2DTranspose(2, 3, 2, "same", output_padding=0, activation="gelu")],
        [layers.Conv2DTranspose(2, 4, 2, "same"), layers.PReLU(shared_axes=[1, 2])],
        [layers.ZeroPadding2D(1), layers.MaxPooling2D(3, 2), layers.Softmax()],
        [layers.AveragePooling2D(3, 2, "same"), layers.UpSampling2D((2, 3))],
        [layers.UpSampling2D(2, interpolation="bilinear"), layers.Resizing(7, 9)],
        [layers.BatchNormalization(scale=False, epsilon=0.1), layers.GaussianNoise(1.0)],
        [layers.GroupNormalization(2), layers.LayerNormalization(), layers.GroupNormalization(-1)],
        [layers.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]), layers.Dense(3)],
        [
            layers.Flatten(),
            layers.Dense(12),
            layers.BatchNormalization(),
            layers.Reshape((2, 2, 3)),
        ],
        [layers.Permute((3, 1, 2)), layers.Flatten(), layers.Dense(3, activation="softmax")],
        [layers.GlobalMaxPooling2D(keepdims=True), layers.Conv2D(2, 1, activation="tanh")],
    ]
    results = []
    for chain in chains:
        results.append(image)
        for layer in chain:
            results[-1] = layer(results[-1])
    gate = layers.Dense(4, activation="sigmoid")(layers.GlobalAveragePooling2D()(image))
    gated = layers.Multiply()([image, gate])
    spread = layers.Subtract()([gated, layers.Reshape((1, 1, 4))(gate)])
    results.append(layers.Average()([layers.Add()([spread, image]), gated]))
    assert_imports(keras.Model(image, results), tmp_path, form)


@pytest.mark.parametrize("rank", [1, 3])
def test_sequential_models_of_other_ranks(keras, tmp_path, rank):
    def layer(name, *arguments, **options):
        return getattr(keras.layers, name.format(rank))(*arguments, **options)

    model = keras.Sequential(
        [
            keras.Input((*[9] * rank, 2)),
            layer("Conv{}D", 3, 3, padding="causal" if rank == 1 else "same", activation="relu"),
            layer("MaxPooling{}D", 2, padding="same"),
            layer("ZeroPadding{}D", 1),
            layer("UpSampling{}D", 2),
            layer("Conv{}DTranspose", 2, 3, 2, "same"),
            layer("Cropping{}D", 2),
        ]
    )
    assert_imports(model, tmp_path, "h5")


@pytest.mark.parametrize("form", ["keras", "h5", "json"])
def test_nested_shared_and_frozen_models(keras, tmp_path, form):
    layers = keras.layers
    inner = keras.Input((None, None, 2))
    fine = layers.BatchNormalization(name="bn")(
        layers.Conv2D(3, 3, padding="same", name="a/b" if keras.__name__ == "tf_keras" else "a_b")(
            inner
        )
    )
    encoder = keras.Model(inner, [fine, layers.Conv2D(3, 2, 2, name="coarse")(fine)])
    encoder.get_layer("bn").trainable = encoder.layers[1].trainable = False
    up = keras.Sequential([layers.Conv2DTranspose(3, 3, 2, "same"), layers.BatchNormalization()])
    image, shared = keras.Input((8, 8, 2)), layers.Conv2D(3, 1)
    fine, coarse = encoder(image)
    model = keras.Model(image, shared(shared(layers.Add()([up(coarse), fine]))))
    found = assert_imports(model, tmp_path, form).network
    assert found.check().parameters.frozen == 3 * 3 * 2 * 3 + 3 + 6
    assert "name: a_b" in found.text and "own copy" in found.text


def test_frozen_layers_stay_as_they_are_in_fine_tuning(cells, tmp_path, backend):
    keras = pytest.importorskip("keras")
    model = keras.Sequential(
        [
            keras.Input((None, None, 1)),
            keras.layers.Conv2D(4, 3, padding="same", trainable=False, name="base"),
            keras.layers.BatchNormalization(trainable=False),
            keras.layers.Conv2D(1, 1, name="head"),
        ]
    )
    before = imported(randomised(model), tmp_path, "keras")
    after = before.network.train(
        cells, tmp_path / "tuned", steps=3, patch=32, backend=backend, quiet=True
    )
    changed = {
        key for key, own in before.weights.items() if not np.array_equal(own, after.weights[key])
    }
    assert changed == {"head.weight", "head.bias"}
    np.testing.assert_allclose(
        after.weights["head.weight"], before.weights["head.weight"], atol=0.02
    )


def test_channels_first_with_the_old_softmax_head(keras, tmp_path):
    layers, first = keras.layers, {"data_format": "channels_first"}
    image = keras.Input((2, 8, 12))
    top = layers.BatchNormalization(1)(layers.Conv2D(4, 3, padding="same", **first)(image))
    x = layers.Conv2DTranspose(4, 3, 2, "same", **first)(layers.MaxPooling2D(**first)(top))
    x = layers.Conv2D(3, 1, **first)(layers.Concatenate(1)([x, top]))
    x = layers.Activation("softmax")(layers.Permute((2, 1))(layers.Reshape((3, 96))(x)))
    model, x = randomised(keras.Model(image, x)), noise(2, 8, 12, 2)
    found = imported(model, tmp_path, "h5")
    model.compile(jit_compile=True)  # on some CPUs, only XLA runs channels first
    assert_close(
        [outputs(found, x)[0].reshape(2, 96, 3)], model.predict_on_batch(np.moveaxis(x, -1, 1))
    )
    assert found.predict(noise(30, 31, 2)).shape == (30, 31)


@pytest.mark.parametrize("form", ["keras", "h5"])
def test_tensorflow_functions(tmp_path, form):
    import tensorflow as tf

    keras = pytest.importorskip("tf_keras")
    image = keras.Input((None, None, 4))
    x = keras.layers.Conv2D(8, 3, 2)(
        tf.pad(image / 2.0 - 1, [[0, 0], [1, 1], [2, 2], [0, 0]], "REFLECT")
    )
    x = tf.nn.depth_to_space(tf.nn.leaky_relu(x, 0.1), 2)
    x = tf.concat([tf.image.resize(x, tf.shape(image)[1:3]), image[:, :, :, 1:3]], axis=-1)
    x = (x + image) * tf.sigmoid(tf.reduce_mean(x, [1, 2], keepdims=True))
    model = keras.Model(image, tf.nn.softmax(1 - x[:, 1:-2, ::1] * tf.constant([1.0, 2, 3, 4])))
    assert "like: input" in assert_imports(model, tmp_path, form, (11, 14, 4)).network.text


def test_keras_3_functions(tmp_path):
    import keras
    from keras import ops

    image = keras.Input((8, 10, 4))
    x = keras.layers.Conv2D(2, 3)(
        ops.pad(image * 2 - 1, [[0, 0], [1, 1], [1, 1], [0, 0]], "reflect")
    )
    x = ops.concatenate([ops.relu(x), image[..., :2]], axis=-1) + image
    x = x * ops.sigmoid(ops.mean(x, (1, 2), keepdims=True))
    assert_imports(
        keras.Model(image, ops.softmax(ops.image.resize(x[:, 2:], (9, 5)) / 3)), tmp_path
    )


def test_every_unsupported_layer_is_named_and_no_code_is_run(keras, cli, tmp_path):
    layers, image = keras.layers, keras.Input((8, 8, 1))
    x = layers.Lambda(lambda x: x / 255, name="scale")(image)
    x = layers.Conv2D(2, 3, activation="selu", name="odd")(layers.Conv2D(2, 3)(x))
    x = layers.UpSampling2D(interpolation="bicubic", name="cubic")(x)
    keras.Model(image, layers.Maximum(name="larger")([x, x])).save(tmp_path / "net.h5")
    status, _, error = cli("import", tmp_path / "net.h5", "-o", tmp_path / "model")
    assert status == 1 and "cannot import 4 layers" in error and not (tmp_path / "model").exists()
    assert all(f"`{name}`" in error for name in ("scale", "odd", "cubic", "larger"))


def test_a_row_stands_in_for_a_lambda(keras, tmp_path):
    image = keras.Input((8, 8, 1))
    model = keras.Model(
        image,
        keras.layers.Conv2D(2, 3)(keras.layers.Lambda(lambda x: x / 255 - 1, name="scale")(image)),
    )
    assert_imports(
        model, tmp_path, "h5", layers={"scale": "{op: rescale, factor: 1/255, offset: -1}"}
    )
    for layers, words in [
        ({"scales": "relu"}, "did you mean `scale`"),
        ({"scale": "rescal"}, "`rescale`"),
    ]:
        with pytest.raises(unetspec.UsageError, match=words):
            unetspec.import_file(tmp_path / "net.h5", layers=layers)
