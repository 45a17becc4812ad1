"""Which row a thread works on, and with which other threads."""

from typing import NamedTuple

from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.feed import Call, ThreadGroup
from qtorch.engine.cuda.kernels.warps import block_number, thread_number
from qtorch.engine.kernels.primitive import inline, trailing_zeros


class RowThread(NamedTuple):
    """A thread and its row. The row's threads are ``in_block`` within this block, and ``in_grid`` in all.

    The last block may have teams to spare, whose ``padded_row`` is past the end of the batch. Such a team
    repeats the last ``row`` to keep in step, and multiplies what it adds by ``live``, which is then 0.
    """

    team: int
    teams: int
    part: int
    parts: int
    in_block: ThreadGroup
    in_grid: ThreadGroup
    padded_row: int
    row: int
    live: int


@inline
def this_thread(call: Call, group: int) -> RowThread:
    """This thread's place in a group of rows. The numbers of teams and of parts are powers of two."""
    teams, parts, bits = call.teams, call.parts, trailing_zeros(call.teams)
    team, part = thread_number() & teams - 1, block_number() & parts - 1
    in_block = ThreadGroup(thread_number() >> bits, warps.THREADS >> bits)
    in_grid = ThreadGroup(part * in_block.size + in_block.rank, parts * in_block.size)
    row = group * teams + team
    return RowThread(
        team, teams, part, parts, in_block, in_grid, row, min(row, call.rows - 1), int(row < call.rows)
    )
