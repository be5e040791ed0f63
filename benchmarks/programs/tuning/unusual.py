"""Less common spellings, each of which a rule has a clause for. The slow ones come first."""

import array
import ctypes
import functools
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.programs import Work, staged


def _rng(seed: int = 0) -> np.random.Generator:
    torch.manual_seed(seed)
    return np.random.default_rng(seed)


def digitizer_trace() -> Work:
    class Digitizer:
        def __init__(self, depth: int) -> None:
            self.depth = depth
            self.memory = (ctypes.c_double * depth).from_buffer_copy(_rng().normal(size=depth).tobytes())
            self.handle = ctypes.cast(self.memory, ctypes.POINTER(ctypes.c_double))

        def fetch(self) -> Any:
            return np.asarray(self.handle[: self.depth])  # slow: element-walk

    scope = Digitizer(500_000)

    def work() -> Any:
        return [np.ptp(scope.fetch()) for _ in range(10)]

    return work


def arrow_trade_vwap() -> Work:
    import pyarrow as pa

    rng = _rng()
    trades = pa.table({"price": rng.uniform(90, 110, 2_000_000), "size": rng.uniform(1, 500, 2_000_000)})

    def work() -> Any:
        cols = {  # slow: element-walk
            name: np.array(trades[name].to_pylist()) for name in trades.column_names
        }
        return (cols["price"] * cols["size"]).sum() / cols["size"].sum()

    return work


def stress_principal_values() -> Work:
    from scipy import linalg as la

    half = _rng().normal(size=(15_000, 2, 2))
    stress = half + half.transpose(0, 2, 1)

    def work() -> Any:
        principal = np.array(list(map(la.eigvalsh, stress)))  # slow: tiny-ops
        return (principal[:, 1] - principal[:, 0]).max() / 2

    return work


def portfolio_row_weights() -> Work:
    import pandas as pd

    holdings = pd.DataFrame(_rng().uniform(1, 100, (4000, 6)), columns=list("ABCDEF"))

    def work() -> Any:
        weights = holdings.apply(lambda day: day / day.sum(), axis=1)  # slow: tiny-ops
        return weights.mean()

    return work


def sparse_design_matrix() -> Work:
    from scipy import sparse

    rng = _rng()
    blocks = [sparse.random(100, 2000, 0.02, format="csr", random_state=rng) for _ in range(500)]

    def work() -> Any:
        design = functools.reduce(lambda top, more: sparse.vstack((top, more)), blocks)  # slow: growing-copy
        return design @ np.ones(2000)

    return work


def raw_video_reader() -> Work:
    size = 40_000_000
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.write(_rng().bytes(size))

    def work() -> Any:
        brightness = []
        for _ in range(14):
            file.seek(0)
            frame = file.read(size)  # slow: fresh-pages
            brightness.append(np.frombuffer(frame, np.uint16)[::5000].mean())
        return brightness

    return work


def fare_column_batches() -> Work:
    import pyarrow as pa

    table = pa.table({"fare": _rng().gamma(2, 9, 1_000_000)})

    def fares() -> Iterator[Any]:
        for batch in table.to_batches(max_chunksize=100_000):
            yield np.fromiter((v.as_py() for v in batch["fare"]), float, len(batch))  # slow: element-walk

    return lambda: sum(np.histogram(f, 20, (0, 100))[0] for f in fares())


def spectrogram_collate() -> Work:
    rng = _rng()
    clips: Any = [{"mel": rng.random((80, 400), dtype=np.float32), "label": i % 4} for i in range(128)]

    def collate(items: list[Any]) -> Any:
        columns = {key: [item[key] for item in items] for key in items[0]}
        return {key: torch.as_tensor(column) for key, column in columns.items()}  # slow: element-walk

    loader: Any = torch.utils.data.DataLoader(clips, batch_size=32, collate_fn=collate)
    return lambda: [batch["mel"].mean() for batch in loader]


def thermal_frames_to_images() -> Work:
    from PIL import Image

    frames = _rng().integers(0, 255, (30, 480, 640), dtype=np.uint8)

    def render(frame: Any) -> Any:
        image = Image.new("L", frame.shape[::-1])
        pixels = frame.ravel().tolist()  # slow: element-walk
        image.putdata(pixels)  # slow: element-walk
        return image.reduce(8)

    return lambda: list(map(render, frames))


def pcm_queue_flush() -> Work:
    rng = _rng()
    blocks = [rng.integers(-9000, 9000, 48_000, dtype=np.int16) for _ in range(90)]

    class Recorder:
        def __init__(self) -> None:
            self.pcm = array.array("h")
            self.peak = 0

        def on_audio(self, block: Any) -> None:
            self.peak = max(self.peak, int(block.max()))
            self.pcm.extend(block)  # slow: element-walk

    def work() -> Any:
        recorder = Recorder()
        for block in blocks:
            recorder.on_audio(block)
        return recorder.peak, len(recorder.pcm)

    return work


def claims_feature_matrix() -> Work:
    import pandas as pd

    claims = pd.DataFrame(_rng().normal(size=(300_000, 10)), columns=list("abcdefghij"))
    weights = _rng().normal(size=10)

    def work() -> Any:
        features = np.array(  # slow: element-walk
            [[*claims[name]] for name in claims.columns],
            dtype=np.float64,
        )
        return int((np.einsum("f,fn->n", weights, features) > 2).sum())

    return work


def scene_graph_leaves() -> Work:
    rng = _rng()
    turns = [np.linalg.qr(rng.normal(size=(3, 3)))[0] * 0.7 for _ in range(4)]
    shifts = rng.normal(size=(4, 3))

    def grow(point: Any, depth: int, leaves: list[Any]) -> list[Any]:
        if depth == 0:
            leaves.append(point)
            return leaves
        for k in range(4):
            child = np.clip(turns[k] @ point + shifts[k], -50.0, 50.0)  # slow: tiny-ops
            grow(child, depth - 1, leaves)
        return leaves

    return lambda: len(grow(np.ones(3), 8, []))


def beam_principal_stress() -> Work:
    raw = _rng().normal(size=(30_000, 2, 2))
    stresses = raw + raw.transpose(0, 2, 1)

    def per_element(function: Any) -> Any:
        return lambda elements: [function(e) for e in elements]

    @per_element
    def principal(stress: Any) -> Any:
        return np.linalg.eigvalsh(stress).max()  # slow: tiny-ops

    return lambda: max(principal(stresses))


@staged(OPENBLAS_NUM_THREADS=1)
def half_stored_gallery() -> Work:
    """Nearly slow-dtype: float16 is only the storage; the product runs in float32."""
    rng = _rng()
    gallery, probes = (rng.normal(size=(n, 1024)).astype(np.float16) for n in (4000, 2000))

    def work() -> Any:
        scores = probes.astype(np.float32) @ gallery.astype(np.float32).T
        return scores.argmax(axis=1)

    return work


def short_label_lists() -> Work:
    """Nearly element-walk, but only 32 labels a step are walked, beside a real training step."""
    rng = _rng()
    model = nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 10))
    images, labels = torch.randn(32, 784), array.array("q", rng.integers(0, 10, 32).tolist())

    def work() -> Any:
        for _ in range(80):
            target = torch.tensor(labels)
            model.zero_grad(set_to_none=False)
            loss = F.cross_entropy(model(images), target)
            loss.backward()
        return loss.item()

    return work


def tokenise_and_pad() -> Work:
    """Nearly element-walk, but the ids come from dictionary look-ups and were never in a buffer."""
    rng = _rng()
    vocabulary = {f"word{i}": i for i in range(5000)}
    texts = [" ".join(f"Word{i}" for i in rng.integers(0, 5000, rng.integers(80, 128))) for _ in range(1024)]

    def collate(batch: list[str]) -> torch.Tensor:
        ids = [[vocabulary.get(word, 0) for word in text.lower().split()] for text in batch]
        return torch.from_numpy(np.array([row + [0] * (128 - len(row)) for row in ids]))

    return lambda: [collate(texts[i : i + 64]).shape for _ in range(12) for i in range(0, 1024, 64)]


def greedy_gru_decode() -> Work:
    """Nearly tiny-ops, but each step needs the token that the step before chose."""
    _rng()
    embed, cell, head = nn.Embedding(100, 64), nn.GRUCell(64, 64), nn.Linear(64, 100)

    @torch.inference_mode()
    def work() -> Any:
        token, state, out = torch.zeros(1, dtype=torch.long), torch.zeros(1, 64), []
        for _ in range(4000):
            state = cell(embed(token), state)
            token = head(state).argmax(1)
            out.append(token.item())
        return out

    return work


def short_loss_history() -> Work:
    """Nearly growing-copy: np.append is in a loop, but the history stays tiny."""
    matrices = _rng().normal(size=(100, 200, 200))

    def work() -> Any:
        history = np.empty(0)
        for matrix in matrices:
            history = np.append(history, np.linalg.cond(matrix))
        return history

    return work
