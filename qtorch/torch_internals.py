"""The private parts of torch that qtorch uses. None has a public equivalent, so torch's version is capped.

Check each of them, and ``engine/applying.py``, before raising the cap in pyproject.toml.
"""

import builtins
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import (
    VmapInterpreter,
    retrieve_all_functorch_interpreters,
    temporarily_clear_interpreter_stack,
)
from torch._subclasses import fake_tensor
from torch.autograd import forward_ad
from torch.nn.modules import module as module_globals
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

Function = TypeVar("Function", bound=Callable[..., Any])

tree_flatten, tree_unflatten = _pytree.tree_flatten, _pytree.tree_unflatten
tree_leaves, tree_map_only = _pytree.tree_leaves, _pytree.tree_map_only
inside_transform = torch._C._are_functorch_transforms_active
is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor
is_fake = fake_tensor.is_fake  # Whether it is an exporter's stand-in, which has no values.
is_lazy_zero = Tensor._is_zerotensor
outside_transforms = temporarily_clear_interpreter_stack
without_function_modes = torch._C.DisableTorchFunction
without_dispatch_modes = _disable_current_modes
never_compiled = torch._disable_dynamo  # `torch.compiler.disable` would import the whole compiler at once.
PARAMETER_TABLE = "_parameters"  # Its name among a module's attributes.

_has_dispatch_mode = torch._C._len_torch_dispatch_stack
_USUALLY_EXCLUDED = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU).add(
    torch._C.DispatchKey.AutocastCUDA
)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_PATCHED_BY_EXPORT = [
    (owner, name, getattr(owner, name))
    for owner, names in ((builtins, "min max"), (math, "pow"), (torch.nn.Module, "__call__ __getattr__"))
    for name in names.split()
]


def in_forward_mode() -> bool:
    """Whether tensors may carry forward-mode tangents."""
    return forward_ad._current_level >= 0


def mapped_copies() -> int:
    """How many copies of a call the enclosing ``vmap``s make together."""
    transforms = retrieve_all_functorch_interpreters() if inside_transform() else ()
    return math.prod(each.batch_size() for each in transforms if isinstance(each, VmapInterpreter))


def is_plain(tensor: Tensor) -> bool:
    """Whether a tensor is ordinary memory on the CPU, and no transform or tracer needs to see its use."""
    is_watched = inside_transform() or in_forward_mode() or torch.jit.is_tracing() or _has_dispatch_mode()
    return type(tensor) is Tensor and tensor.is_cpu and not (is_watched or is_legacy_batched(tensor))


def same_kinds(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """A quick test that other tensors differ from these in their values alone, and meet the same modes.

    It compares type, shape, strides, dtype, device, ``requires_grad``, and all that decides how torch
    dispatches a tensor, such as a lazy negation, a transform, autocast or ``torch.jit.trace``.
    """
    return torch._C._dynamo.guards.TensorGuards(
        *tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
    ).check


def storage_id(tensor: Tensor) -> int:
    """A number that a tensor shares with its views and no other living tensor, even if it is empty."""
    return tensor.untyped_storage()._cdata


def view_base(tensor: Tensor) -> Tensor:
    """The tensor that this one is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def registered(module: torch.nn.Module) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A module's own live dictionaries of parameters, buffers and submodules."""
    return module._parameters, module._buffers, module._modules


def own_parameters(module: torch.nn.Module) -> dict[str, Any]:
    """The first dictionary of `registered`."""
    return module._parameters


def hook_tables(module: torch.nn.Module) -> list[dict]:
    """The live dictionaries of all hooks that run when a module is called, global ones included."""
    return [
        *(getattr(module, name) for name in _HOOKS),
        *(getattr(module_globals, f"_global{name}") for name in _HOOKS),
    ]


class OperationMode(TorchDispatchMode):
    """A context in which each ATen operation goes through `handle`."""

    def handle(self, operation: Any, args: tuple, kwargs: dict) -> Any:
        """Run one operation."""
        raise NotImplementedError

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """By default a mode imports torch's compiler, which takes a second."""
        return False

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return self.handle(operation, args, kwargs or {})


def written_arguments(operation: Any, args: tuple, kwargs: dict) -> Iterator[Tensor]:
    """The tensors that an ATen operation changes. Batch norms do not declare their running statistics."""
    declared = operation._schema.arguments
    given = dict(zip((each.name for each in declared), args, strict=False)) | kwargs
    for each in declared:
        if (each.alias_info and each.alias_info.is_write) or each.name in ("running_mean", "running_var"):
            yield from (leaf for leaf in tree_leaves(given.get(each.name)) if isinstance(leaf, Tensor))


def has_vmap_rule(operation: Any) -> bool:
    """Whether ``vmap`` maps an ATen operation at once. Any other it runs in a loop, with a warning."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), "FuncTorchBatched")


def out_of_place(operation: Any) -> Any:
    """The twin of an in-place ATen operation that returns a new tensor, or None."""
    name = operation.overloadpacket.__name__
    family = getattr(torch.ops.aten, name[:-1], None) if name.endswith("_") else None
    return getattr(family, operation._overloadname, None)


def with_autograd() -> Any:
    """A context that gives autograd and ``vmap`` back to a custom operator, which runs below both."""
    return torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), _USUALLY_EXCLUDED)


def constant_for_compiler(function: Function) -> Function:
    """As ``torch.compiler.assume_constant_result``, which would import the whole compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@contextmanager
def without_export_patches() -> Iterator[None]:
    """Put back the functions that ``torch.export`` replaces, for all threads, while it runs."""
    with ExitStack() as stack:
        for owner, name, original in _PATCHED_BY_EXPORT:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, original)
        yield


def postponed_changes() -> tuple[set[str], set[int]]:
    """What ``torch.compile`` has seen change in the code so far, and will change only after its graph.

    These are the names of attributes and globals, and the ids of cells and containers.
    """
    from torch._dynamo.symbolic_convert import InstructionTranslator

    effects = InstructionTranslator.current_tx().output.side_effects
    names = {name for assigned in effects.store_attr_mutations.values() for name in assigned}
    return names, {number for number, each in effects.id_to_variable.items() if effects.is_modified(each)}
