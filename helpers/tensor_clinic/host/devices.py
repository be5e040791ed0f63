"""Everything that depends on the kind of accelerator."""

import sys


def wait() -> None:
    """Return once the accelerator has finished its queued work. Never starts one that is not in use."""
    torch = sys.modules.get("torch")
    if torch is not None and (torch.cuda.is_initialized() or torch.backends.mps.is_available()):
        torch.accelerator.synchronize()


def device_names() -> list[str]:
    """The devices that torch can use, as `torch.device` spells them."""
    import torch

    kind = torch.accelerator.current_accelerator()
    count = torch.accelerator.device_count() if kind else 0
    return ["cpu", *(f"{kind.type}:{index}" for index in range(count) if kind)]
