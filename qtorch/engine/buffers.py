"""Memory for states. One bounded pool serves every circuit, which saves the page faults of fresh memory."""

import numpy as np

ALIGNMENT = 128
"""A complex pack is this wide at most. One that straddled two cache lines would be slower to reach."""
REUSED_BYTES = 64 << 20
"""Only buffers up to this size return to the pool."""
POOL_BYTES, POOL_SIZES, BUFFERS_PER_SIZE = 512 << 20, 64, 4


class Buffer:
    """Uninitialised memory that starts on a pack boundary. ``token`` marks the call that filled it."""

    __slots__ = ("address", "array", "size", "token")

    def __init__(self, size: int) -> None:
        raw = np.empty(size + ALIGNMENT, np.uint8)
        skipped = -raw.ctypes.data % ALIGNMENT
        self.array, self.address, self.size = raw[skipped : skipped + size], raw.ctypes.data + skipped, size
        self.token = object()


# Threads need no lock, because a list's `pop` and `append` are atomic and the dict is replaced, not edited.
_spare: dict[int, list[Buffer]] = {}


def borrow(size: int) -> Buffer:
    """A buffer of this many bytes, from the pool if it has one."""
    try:
        return _spare[size].pop()
    except (KeyError, IndexError):
        return Buffer(size)


def give_back(buffer: Buffer) -> None:
    """Offer the pool a buffer that is no longer used. A new size displaces the oldest sizes."""
    global _spare
    if (spare := _spare.get(buffer.size)) is not None:
        if len(spare) < BUFFERS_PER_SIZE:
            spare.append(buffer)
    elif buffer.size <= REUSED_BYTES:
        entries = [*_spare.items(), (buffer.size, [buffer])][-POOL_SIZES:]
        while BUFFERS_PER_SIZE * sum(size for size, _ in entries) > POOL_BYTES:
            del entries[0]
        _spare = dict(entries)
