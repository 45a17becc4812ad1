"""Laying out and connecting the processes of a distributed run."""

import logging
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from torch import Tensor, distributed
from torch.futures import Future

from qtorch.training.internals import skip_buffer_broadcast
from qtorch.training.placement import Placement, environment, is_distributed

log = logging.getLogger(__name__)

_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_true")
_CPU_PROCESSES = 2


class KnownPlacement(LightningEnvironment):
    """Tells Lightning this process's place, so that it starts no others and takes no hint from SLURM."""

    def __init__(self, placement: Placement) -> None:
        super().__init__()
        self._placement = placement

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self._placement.local_rank

    def node_rank(self) -> int:
        return self._placement.rank // self._placement.per_node


class ReproducibleDDP(Callback):
    """Keeps a distributed run able to stop and to resume exactly, with few exchanges in a step."""

    def __init__(self) -> None:
        self._sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        # Lightning's handler calls the other processes out of turn, which can leave them all waiting.
        signal.signal(signal.SIGTERM, self._sigterm)
        trainer.strategy.model.register_comm_hook(None, _mean_in_rank_order)  # type: ignore

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        skip_buffer_broadcast(trainer)  # They are still shared at the start and for each validation.


def lay_out(trainer: Mapping[str, Any], launched: Placement | None) -> tuple[Placement, dict[str, Any]]:
    """This process's place, and the `trainer` config with its devices and nodes filled in."""
    # Or loggers would go by SLURM's task number, even where the tasks are separate runs.
    LightningEnvironment().set_global_rank(launched.rank if launched else 0)
    trainer = dict(trainer)
    if not is_distributed(trainer):
        return Placement(), trainer
    strategy = trainer.get("strategy", "auto")
    if not (isinstance(strategy, dict) or strategy in _STRATEGIES):
        raise ValueError(f"Several processes need trainer.strategy=ddp, not {strategy!r}.")
    nodes = launched.world // launched.per_node if launched else 1
    if trainer.get("num_nodes", "auto") not in ("auto", nodes):
        raise ValueError(
            f"trainer.num_nodes is {trainer['num_nodes']}, but the run was started on {nodes}. "
            "Start several nodes with torchrun or srun."
        )
    if trainer["devices"] == "auto" and (launched or trainer["accelerator"] == "cpu"):
        trainer["devices"] = launched.per_node if launched else _CPU_PROCESSES
    per_node = len(_devices(trainer))
    if launched and per_node != launched.per_node:
        raise ValueError(
            f"trainer.devices is {trainer['devices']}, but each node has {launched.per_node} processes."
        )
    trainer["num_nodes"] = nodes
    if nodes * per_node == 1:
        trainer["strategy"] = "auto"  # Lightning would leave a group of one connected.
    return launched or Placement(0, per_node, per_node), trainer


@contextmanager
def connected(placement: Placement, trainer: Mapping[str, Any], store: Path | None = None) -> Iterator[None]:
    """Join any other processes: through the file `store` on one machine, or else as their launcher says."""
    if placement.world == 1:
        yield
        return
    device = _devices(trainer)[placement.local_rank]
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if store is not None:
        variables = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    elif distributed.is_torchelastic_launched():
        variables = {}
    else:
        slurm = SLURMEnvironment()
        variables = {"MASTER_ADDR": slurm.main_address, "MASTER_PORT": str(slurm.main_port)}
        log.info("Waiting for the job's %d tasks, which srun must have started.", placement.world)
    with environment(**variables):
        distributed.init_process_group(
            distributed.get_default_backend_for_device(device),
            "env://" if store is None else store.as_uri(),
            world_size=placement.world,
            rank=placement.rank,
        )
    yield
    # Not after a failure: the others would notice first, and their error would hide the cause.
    distributed.destroy_process_group()


def _mean_in_rank_order(_: None, bucket: distributed.GradBucket) -> Future[Tensor]:
    """An all-reduce rounds by a gradient's place in the bucket, which DDP changes after its first step."""
    parts = [torch.empty_like(bucket.buffer()) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, bucket.buffer())
    mean: Future[Tensor] = Future()
    mean.set_result(reduce(torch.add, parts) / len(parts))
    return mean


def _devices(trainer: Mapping[str, Any]) -> list[torch.device]:
    """The devices of this node's processes, as Lightning reads the config."""
    chosen = {key: trainer[key] for key in ("accelerator", "devices")}
    probe = Trainer(**chosen, strategy="ddp", plugins=[KnownPlacement(Placement())], barebones=True)
    return probe.strategy.parallel_devices  # type: ignore[attr-defined]
