"""Imports Keras without the lines that TensorFlow prints as it starts."""

import os
import sys
from tempfile import TemporaryFile


def import_keras() -> None:
    if "keras" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The rest comes from C++ before that setting is read, so the descriptor itself is diverted.
    stderr = os.dup(2)
    with TemporaryFile() as noise:
        os.dup2(noise.fileno(), 2)
        try:
            import keras

            keras.ops.zeros(1)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    if keras.backend.backend() == "tensorflow":
        sys.modules["tensorflow"].get_logger().setLevel("ERROR")
