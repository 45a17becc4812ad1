"""CUDA kernels. They say which thread does what; the mathematics is that of `qtorch.engine.kernels`.

A pack has one lane here. A block of threads is cut into *teams*, one for each of its rows. A thread's number
is ``rank * teams + team``, where ``rank`` counts within its team. Several blocks, the *parts*, can share one
large state.
"""
