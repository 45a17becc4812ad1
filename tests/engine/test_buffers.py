"""The pool of state buffers reuses memory, and stays bounded however many circuits run."""

import weakref

from qtorch.engine import buffers


def test_a_buffer_that_was_given_back_is_lent_once():
    buffer = buffers.borrow(12_345)
    buffers.give_back(buffer)
    assert buffers.borrow(12_345) is buffer
    assert buffers.borrow(12_345) is not buffer


def test_many_sizes_leave_a_bounded_amount_alive():
    arrays = []
    for size in [*range(1, 200), *range(1 << 20, 80 << 20, 3 << 20)]:
        for buffer in [buffers.borrow(size) for _ in range(6)]:
            arrays.append(weakref.ref(buffer.array))
            buffers.give_back(buffer)
        del buffer
        alive = [array().nbytes for array in arrays if array() is not None]
        assert 0 < sum(alive) <= buffers.POOL_BYTES
        assert len(set(alive)) <= buffers.POOL_SIZES
