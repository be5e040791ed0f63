"""Everything that depends on the kind of accelerator."""

import sys
from typing import Any


def wait() -> None:
    """Return once the accelerator has finished its queued work. Never starts one that is not in use."""
    torch = sys.modules.get("torch")
    if torch is not None and (torch.cuda.is_initialized() or torch.backends.mps.is_available()):
        torch.accelerator.synchronize()


def accelerator() -> Any:
    """The kind of GPU that torch can use, or None. A CUDA build of torch may well have none."""
    import torch

    kind = torch.accelerator.current_accelerator()
    return kind if kind and torch.accelerator.device_count() else None


def device_names() -> list[str]:
    """The devices that torch can use, as `torch.device` spells them. Starts none of them."""
    import torch

    kind = accelerator()
    return [
        "cpu",
        *(f"{kind.type}:{index}" for index in range(torch.accelerator.device_count() if kind else 0)),
    ]


def card() -> str:
    """The name of the GPU. This starts CUDA, after which the process must not fork."""
    import torch

    if accelerator().type == "cuda":
        return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    return accelerator().type.upper()


def resolve(device: Any) -> Any:
    """A `torch.device` with its index filled in, or an error that lists the devices there are."""
    import torch

    try:
        place = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"{device!r} is not a device: choose from {', '.join(device_names())}") from error
    if place.type in ("cpu", "meta"):
        return torch.device(place.type)
    if f"{place.type}:{place.index or 0}" not in device_names():
        raise ValueError(f"there is no device {place} here: choose from {', '.join(device_names())}")
    index = torch.accelerator.current_device_index() if place.index is None else place.index
    return torch.device(place.type, index)
