"""Collective operations. Each does nothing without a process group, and every rank must call it."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor, nn

from lightning_da.losses.reversal import reverse_gradient


def is_distributed() -> bool:
    """True even for a group of one, so that a single GPU can show what NCCL refuses."""
    return dist.is_available() and dist.is_initialized()


def world_size() -> int:
    return dist.get_world_size() if is_distributed() else 1


def rank() -> int:
    return dist.get_rank() if is_distributed() else 0


def mean_over_ranks(values: Tensor) -> Tensor:
    """Average in place, without gradients."""
    return sum_over_ranks(values.div_(world_size())) if is_distributed() else values


def sum_over_ranks(values: Tensor) -> Tensor:
    """Add in place, without gradients."""
    if is_distributed():
        _in_place(dist.all_reduce, values)
    return values


def gather_objects[T](value: T) -> list[T]:
    """Every rank's value, in rank order."""
    values = [value] * world_size()
    if is_distributed():
        dist.all_gather_object(values, value)
    return values


def broadcast_buffers(module: nn.Module) -> None:
    """Give every rank the buffers of rank 0. DDP stops doing so under manual optimization."""
    if is_distributed():
        for buffer in module.buffers():
            _in_place(partial(dist.broadcast, src=0), buffer)


def broadcast_parameters(parameters: Sequence[nn.Parameter]) -> None:
    if is_distributed():
        for parameter in parameters:
            _in_place(partial(dist.broadcast, src=0), parameter.data)


def gather_rows(rows: Tensor) -> Tensor:
    """All ranks' rows, in rank order, for a loss that each rank then computes alike. Their counts must be equal."""
    if not is_distributed():
        return rows
    parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(world_size())]
    dist.all_gather(parts, rows.detach().contiguous())
    # Each rank differentiates its own rows only, and the gradients will be averaged where they should be added.
    parts[dist.get_rank()] = reverse_gradient(rows, -world_size())
    return torch.cat(parts)


def _in_place(collective: Callable[[Tensor], object], tensor: Tensor) -> None:
    """NCCL takes only contiguous tensors, which a transposed or channels-last one is not."""
    contiguous = tensor.contiguous()
    collective(contiguous)
    if contiguous is not tensor:
        tensor.copy_(contiguous)
