"""Det against NumPy in float64."""

import numpy as np
import pytest

from hone import load
from nets import Net, check, f32


@pytest.mark.parametrize("order", [1, 2, 5, 24])
def test_any_number_of_determinants(order, hone):
    net = Net()
    net.outputs(net.op("Det", net.input(1, declared=["batch", 2, order, order])))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--dim", "batch=0..20")
    model = load(hone.folder / "net.so")
    for batch in (0, 1, 19):
        x = net.normal(batch, 2, order, order)
        np.testing.assert_allclose(model(x), np.linalg.det(x.astype(float)), rtol=1e-3)


def test_zero_and_tiny_pivots_are_passed_over(hone):
    matrices = [
        [[0, 1, 0], [0, 0, 2], [3, 0, 0]],
        [[0, 1, 2], [0, 3, 4], [0, 5, 7]],
        [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
        [[1e-20, 1, 1], [1, 1, 0], [1, 0, 1]],
    ]
    net = Net()
    net.outputs(net.op("Det", net.input(value=f32(matrices))))
    check(hone, net, expected=[f32([6, 0, 0, -2])], tolerance=1e-7)
