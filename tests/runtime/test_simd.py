import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from polymargin.runtime import simd


@numba.njit
def copy_some(source, target, count):
    simd.store_some(target, (1,), count, simd.load(source, (0,)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_partial_store_writes_its_lanes_and_no_others(dtype):
    source = np.arange(1, simd.WIDTH + 1, dtype=dtype)
    for count in range(simd.WIDTH + 3):
        target, expected = np.zeros((2, 3 * simd.WIDTH), dtype)
        copy_some(source, target, count)
        expected[1 : 1 + min(count, simd.WIDTH)] = source[:count]
        assert_array_equal(target, expected)
