"""What the machine computes quickly."""

import torch


def has_bf16(device: str) -> bool:
    """Whether this kind of device computes in bf16. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()  # Older torch does not tell.
    is_native = device == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    # ONEDNN_MAX_CPU_ISA may have taken the instructions away.
    return is_native and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
