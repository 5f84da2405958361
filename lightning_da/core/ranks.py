"""Collective operations. Each does nothing in a single process, and every rank must call it."""

from collections.abc import Sequence
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from lightning_da.networks import reverse_gradient

T = TypeVar("T")


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def mean_over_ranks(values: Tensor) -> Tensor:
    """Average in place, without gradients."""
    if world_size() > 1:
        dist.all_reduce(values.div_(world_size()))
    return values


def gather_objects(value: T) -> list[T]:
    """Every rank's value, in rank order."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def average_gradients(parameters: Sequence[nn.Parameter]) -> None:
    """Average these gradients, and no others, in one message."""
    if world_size() == 1:
        return
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:  # Ranks must agree on the layout of the message.
            parameter.grad = torch.zeros_like(parameter)
        gradients.append(parameter.grad)
    flat = mean_over_ranks(torch.cat([gradient.reshape(-1) for gradient in gradients]))
    for gradient, mean in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
        gradient.copy_(mean.view_as(gradient))


def broadcast_buffers(module: nn.Module) -> None:
    """Give every rank the buffers of rank 0. DDP stops doing so under manual optimization."""
    if world_size() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, 0)


def broadcast_parameters(parameters: Sequence[nn.Parameter]) -> None:
    if world_size() > 1:
        for parameter in parameters:
            dist.broadcast(parameter.data, 0)


def gather_rows(rows: Tensor) -> Tensor:
    """All ranks' rows, in rank order, for a loss that each rank then computes alike. Their counts must be equal."""
    if world_size() == 1:
        return rows
    parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(world_size())]
    dist.all_gather(parts, rows.detach().contiguous())
    # Each rank differentiates its own rows only, and the gradients will be averaged where they should be added.
    parts[dist.get_rank()] = reverse_gradient(rows, -world_size())
    return torch.cat(parts)
