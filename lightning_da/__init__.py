"""Domain adaptation for PyTorch Lightning.

The public names are imported on first use, so that the command line answers before torch has loaded.
"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_da.core import JointBatch as JointBatch
    from lightning_da.core import Method as Method
    from lightning_da.loading import load as load
    from lightning_da.methods import *  # noqa: F403
    from lightning_da.workflows.adapt import adapt as adapt
    from lightning_da.workflows.export import export as export
    from lightning_da.workflows.prediction import predict as predict

__version__ = "0.1.0"

# Every fit would show this remark of torch's about Lightning's own code, on which no user can act.
warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)` is deprecated", module=r"lightning\.")

_HOMES = {
    "JointBatch": "core",
    "Method": "core",
    "load": "loading",
    "adapt": "workflows.adapt",
    "export": "workflows.export",
    "predict": "workflows.prediction",
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    # `from lightning_da import losses` asks here first, and must not pull in every method.
    if name in _HOMES or (name[0].isupper() and name in __dir__()):
        return getattr(import_module(f"lightning_da.{_HOMES.get(name, 'methods')}"), name)
    raise AttributeError(f"module 'lightning_da' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *import_module("lightning_da.methods").__all__]
