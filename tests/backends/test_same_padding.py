import pytest

import unetspec
from tests.support import spec


@pytest.mark.parametrize(
    "row",
    [
        "op: conv, filters: 2, kernel: 1, stride: [3, 3, 2]",
        "op: conv, filters: 2, kernel: [3, 2, 1], stride: [1, 4, 1]",
        "op: conv_transpose, filters: 3, kernel: 1, stride: 3",
        "op: avg_pool, kernel: [4, 1, 3], stride: 3",
        "op: max_pool, kernel: [1, 1, 3], stride: 3",
    ],
)
def test_same_3d_windows_that_skip_pixels_start_at_the_first(row):
    network = unetspec.loads(spec(f"{row}, padding: same", shape="[6, 12, 5, 2]"))
    assert network.verify([6, 12, 5]).ok
