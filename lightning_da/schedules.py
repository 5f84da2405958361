"""Functions of training progress, which runs from 0 to 1."""

import math
from collections.abc import Callable


def ramp(progress: float) -> float:
    """DANN's 2 / (1 + exp(−10·progress)) − 1, which rises from 0 to nearly 1."""
    return math.tanh(5 * progress)


def inverse(progress: float) -> float:
    """DANN's learning-rate decay, to a sixth."""
    return (1 + 10 * progress) ** -0.75


def cosine(progress: float) -> float:
    """Half a cosine, from 1 to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


def constant(progress: float) -> float:
    """No decay."""
    return 1.0


def average_decay(step: int, limit: float) -> float:
    """The decay of an average of the weights, which forgets faster at first so that it suits short runs."""
    return min(limit, step / (step + 9))


SCHEDULES: dict[str, Callable[[float], float]] = {"inverse": inverse, "cosine": cosine, "constant": constant}
