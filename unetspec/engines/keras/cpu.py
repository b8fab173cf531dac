"""Faster or safer forms of stock Keras layers for TensorFlow on a CPU, with the same weights."""

from math import prod
from typing import Any

import tensorflow as tf
from keras import layers, ops

from unetspec.engines.masks import SHIFTS, long_mask
from unetspec.engines.onednn import breaks_bfloat16_gradient
from unetspec.hardware import cpu_precision


class FusedBatchNormalization(layers.BatchNormalization):  # type: ignore[misc]
    """One kernel, where the stock layer makes a dozen passes in float32."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        # Its long sums are less exact than float32, though more so than mixed precision.
        is_mixed = self.compute_dtype != "float32"
        if not (training and is_mixed and self.trainable and self.scale and self.center):
            return super().call(inputs, training)
        planes = inputs
        if inputs.shape.rank != 4:
            planes = tf.reshape(inputs, [-1, *[1, 1, *tf.unstack(tf.shape(inputs))[1:]][-3:]])
        result, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=planes,
            scale=self.gamma.value,
            offset=self.beta.value,
            mean=[],
            variance=[],
            epsilon=self.epsilon,
        )
        for moving, own in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving.value * self.momentum + own * (1 - self.momentum))
        return tf.reshape(result, tf.shape(inputs))


class CpuDropout(layers.Dropout):  # type: ignore[misc]
    def call(self, inputs: Any, training: bool = False) -> Any:
        if not (training and self.rate and inputs.shape.is_fully_defined()):
            return super().call(inputs, training)
        values = prod(inputs.shape)
        with tf.init_scope():
            masks = tf.cast(long_mask(values, self.rate), inputs.dtype)
        start = tf.random.stateless_uniform((), self.seed_generator.next(), 0, SHIFTS, tf.int32)
        return inputs * tf.reshape(tf.slice(masks, [start], [values]), inputs.shape)


class Float32WhereUnsound(layers.Layer):  # type: ignore[misc]
    dtype_policy: Any

    def __call__(self, inputs: Any, **keywords: Any) -> Any:
        policy, window = self.dtype_policy, (self.kernel_size, self.dilation_rate)
        is_broken = len(self.kernel_size) == 3 and breaks_bfloat16_gradient(
            inputs.shape[1:4], *window
        )
        # Without bfloat16 instructions, TensorFlow sums a kernel's gradient in bfloat16.
        if is_broken or cpu_precision() != "bfloat16":
            self.dtype_policy = "float32"
        try:
            return tf.cast(super().__call__(inputs, **keywords), policy.compute_dtype)
        finally:
            self.dtype_policy = policy


class PlainBias(layers.Layer):  # type: ignore[misc]
    """BiasAdd's gradient is a running sum in bfloat16, which stalls. A plain sum's is exact."""

    def call(self, inputs: Any) -> Any:
        if isinstance(self, TRANSPOSED):
            geometry = self.strides, self.padding, self.output_padding
            y = ops.conv_transpose(inputs, self.kernel, *geometry, dilation_rate=self.dilation_rate)
        else:
            y = self.convolution_op(inputs, self.kernel)
        return self.activation(tf.add(y, self.bias.value))


class StrideApart(layers.Layer):  # type: ignore[misc]
    """A 1×1 convolution that takes its stride by slicing, or by putting zeros between."""

    def call(self, inputs: Any) -> Any:
        if isinstance(self, TRANSPOSED):
            y = self._spread(ops.conv_transpose(inputs, self.kernel, 1))
            y = tf.ensure_shape(y, self.compute_output_shape(inputs.shape))
        else:
            picked = [slice(None, None, stride) for stride in self.strides]
            y = ops.conv(inputs[slice(None), *picked], self.kernel, 1)
        return self.activation(tf.add(y, self.bias.value) if self.use_bias else y)

    def _spread(self, y: Any) -> Any:
        for axis, stride in enumerate(self.strides, start=1):
            size = tf.shape(y)[axis] * stride
            places = tf.range(size)
            if self.output_padding is not None:
                places = places[: size - stride + 1 + self.output_padding[axis - 1]]
            is_own = tf.reshape(places % stride == 0, [-1] + [1] * (y.shape.rank - axis - 1))
            y = tf.gather(y, places // stride, axis=axis) * tf.cast(is_own, y.dtype)
        return y


TRANSPOSED = (layers.Conv1DTranspose, layers.Conv2DTranspose, layers.Conv3DTranspose)
CONVOLUTIONS = (layers.Conv1D, layers.Conv2D, layers.Conv3D, *TRANSPOSED)
FASTER = {layers.BatchNormalization: FusedBatchNormalization, layers.Dropout: CpuDropout}


def is_strided_pointwise(layer: Any) -> bool:
    """oneDNN's kernel gradient for these overruns its workspace (uxlfoundation/oneDNN#6035)."""
    return type(layer) in CONVOLUTIONS and max(layer.kernel_size) == 1 and max(layer.strides) > 1


def guard_strided_pointwise(model: Any) -> None:
    for layer in filter(is_strided_pointwise, model.layers):
        layer.__class__ = type(type(layer).__name__, (StrideApart, type(layer)), {})


def speed_up(model: Any) -> None:
    for layer in model.layers:
        own, mixins = type(layer), list[type]()
        if layer.compute_dtype == "bfloat16":
            if hasattr(layer, "kernel_size") and hasattr(layer, "dilation_rate"):
                mixins.append(Float32WhereUnsound)
            if own in CONVOLUTIONS and layer.use_bias:
                mixins.append(PlainBias)
        layer.__class__ = type(own.__name__, (*mixins, own), {}) if mixins else FASTER.get(own, own)
