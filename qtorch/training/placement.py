"""This process's place among those of one run, and its share of the cores. It imports nothing heavy."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple


class Placement(NamedTuple):
    """Process `rank` of `world`, which are spread evenly over the nodes."""

    rank: int = 0
    world: int = 1
    per_node: int = 1
    local_rank: int = 0


def is_distributed(trainer: Mapping[str, Any]) -> bool:
    """Whether a trainer's config may ask for more than one process."""
    layout = (trainer.get("devices", 1), trainer.get("num_nodes", 1), trainer.get("strategy", "auto"))
    return layout != (1, 1, "auto")


def launched_placement(trainer: Mapping[str, Any]) -> Placement | None:
    """The place that torchrun or srun gave this process, if one of them started the run's processes."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        placement = Placement(*_numbers("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK"))
        if placement.world > 1 and not is_distributed(trainer):
            raise ValueError(f"torchrun has started {placement.world} processes, so add trainer=ddp.")
        return placement
    if not is_distributed(trainer):  # The tasks of a SLURM job may also be separate runs.
        return None
    from lightning.pytorch.plugins.environments import SLURMEnvironment

    # An interactive shell has the job's variables too, but it is the only process.
    if not SLURMEnvironment.detect() or "SLURM_PROCID" not in os.environ:
        return None
    rank, world, nodes, local_rank = _numbers("SLURM_PROCID", "SLURM_NTASKS", "SLURM_NNODES", "SLURM_LOCALID")
    if world % nodes:
        raise ValueError(f"{world} tasks cannot be spread evenly over {nodes} nodes. Use --ntasks-per-node.")
    return Placement(rank, world, world // nodes, local_rank) if world > 1 else None


def thread_share(per_node: int, launched: bool, job_cores: int | None = None) -> int:
    """How many threads each of a run's processes on this node may use.

    `job_cores` is the run's share of the machine, if it is one of a sweep's parallel jobs.
    """
    import joblib  # type: ignore[import-untyped]
    import torch

    cores, threads = joblib.cpu_count(), torch.get_num_threads()
    if "TORCHELASTIC_RUN_ID" in os.environ:  # It sets OMP_NUM_THREADS to 1, however many cores there are.
        return max(1, cores // per_node) if threads == 1 < per_node else threads
    if launched:  # SLURM binds each task to cores of its own, if it was asked for some.
        return min(threads, int(os.environ.get("SLURM_CPUS_PER_TASK", max(1, cores // per_node))))
    return max(1, min(threads, job_cores or threads) // per_node)


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Use `threads` threads in torch, and so in qtorch's kernels, and no more in BLAS."""
    import torch
    from threadpoolctl import ThreadpoolController

    before, blas = torch.get_num_threads(), ThreadpoolController().select(user_api="blas")
    limits = {pool["prefix"]: min(threads, pool["num_threads"]) for pool in blas.info()}
    # Lightning divides the cores by itself unless this variable is set.
    with blas.limit(limits=limits), environment(OMP_NUM_THREADS=str(threads)):
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _numbers(*variables: str) -> list[int]:
    if missing := [name for name in variables if name not in os.environ]:
        raise ValueError(f"{missing[0]} is not set. Start the processes with srun or torchrun.")
    return [int(os.environ[name]) for name in variables]
