"""Programs whose cost hides in a slice, a partial, a comprehension or a layer."""

import array
import ctypes
import functools
import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.programs import Work


def _noise(*shape: int, seed: int = 0, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(seed).random(shape, dtype=dtype)


def _integers(high: int, *shape: int, seed: int = 0, dtype: Any = np.int64) -> Any:
    return np.random.default_rng(seed).integers(0, high, shape, dtype=dtype)


def _randn(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def _settle_allocator() -> None:
    """Frees one large block, after which glibc keeps smaller ones, as in any long-running process."""
    np.empty(32_000_000, np.uint8)


def ocean_field_to_shared_memory() -> Work:
    class Exchange:
        def __init__(self, size: int) -> None:
            self.slot: Any = multiprocessing.RawArray(ctypes.c_double, size)
            self.version = 0

        def publish(self, grid: Any) -> None:
            self.slot[:] = grid.ravel()  # slow: element-walk
            self.version += 1

    days = _noise(18, 360, 720, dtype=np.float64)
    exchange = Exchange(days[0].size)

    def work() -> int:
        for salinity in days:
            exchange.publish(salinity)
        return exchange.version

    return work


def oscilloscope_callback() -> Work:
    traces = [array.array("f", _noise(200_000, seed=i).tobytes()) for i in range(12)]
    to_device = functools.partial(torch.as_tensor, dtype=torch.float32, device="cpu")

    def acquire(handler: Callable[[Any], float]) -> list[float]:
        return [handler(memoryview(trace)) for trace in traces]

    def on_trace(payload: Any) -> float:
        volts = to_device(payload)  # slow: element-walk
        return float(volts.max() - volts.min())

    return lambda: acquire(on_trace)


def radar_archive_headers() -> Work:
    sweeps = [bytearray(_integers(256, 16_000_000, seed=i, dtype=np.uint8)) for i in range(4)]

    def gates(sweep: bytearray, ray: int) -> Any:
        body = np.frombuffer(sweep[512:], dtype="<u2")  # slow: avoidable-copy
        return body[ray * 20_000 : (ray + 1) * 20_000].mean()

    return lambda: [[gates(sweep, ray) for ray in range(0, 360, 6)] for sweep in sweeps]


def validation_feature_bank() -> Work:
    _settle_allocator()
    batches = _randn(520, 32, 256)

    def work() -> Any:
        bank = {"features": torch.empty(0, 256), "labels": torch.empty(0, dtype=torch.long)}
        for batch in batches:
            outputs = {"features": F.normalize(batch), "labels": batch.argmax(1)}
            bank = {k: torch.cat((bank[k], v)) for k, v in outputs.items()}  # slow: growing-copy
        return bank

    return work


def half_checkpoint_on_cpu() -> Work:
    torch.manual_seed(0)
    config = {"torch_dtype": "float16"}
    precision = getattr(torch, config["torch_dtype"])
    upsample = nn.ConvTranspose1d(128, 64, 8, stride=4).to(precision)
    mels = _randn(18, 1, 128, 400).to(precision)

    @torch.no_grad()
    def work() -> list[float]:
        peaks = []
        for mel in mels:
            audio = upsample(mel)  # slow: slow-dtype
            peaks.append(float(audio.max()))
        return peaks

    return work
