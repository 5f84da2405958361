"""Random numbers that depend on the step alone, so that a resumed run repeats the uninterrupted one."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def mix(*keys: int) -> int:
    """One seed from several integers. Python's hash of integers is the same in every process."""
    return hash(keys) % 2**63


@contextmanager
def seeded(*keys: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's CPU generator, and that of a CUDA `device`, from `keys`; afterwards put their states back."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(mix(*keys))
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
