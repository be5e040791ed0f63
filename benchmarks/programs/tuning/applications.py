"""Parts of applications, with the cause inside classes, containers and other libraries.

The slow ones come first, grouped by cause. Each good one after them is a near miss of some cause.
Some are held to one thread, so that a busy machine does not add contention as a second cause.
"""

import array
import copy
import io
import math
import struct
import zlib
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numba
import numpy as np
import pandas as pd
import torch
from scipy import signal, sparse, spatial
from scipy.spatial.distance import cosine
from torch import nn

from benchmarks.programs import Work, staged


def _seeded() -> np.random.Generator:
    torch.manual_seed(23)
    return np.random.default_rng(23)


def replay_memory_batch() -> Work:
    rng = _seeded()

    class Transition(NamedTuple):
        state: Any
        reward: float

    memory = deque(Transition(rng.random((4, 84, 84), np.float32), rng.random()) for _ in range(200))
    chosen = rng.choice(len(memory), 64, replace=False).tolist()

    def sample() -> tuple[torch.Tensor, torch.Tensor]:
        states, rewards = zip(*(memory[i] for i in chosen), strict=True)
        state_batch = torch.FloatTensor(states)  # slow: element-walk
        reward_batch = torch.FloatTensor(rewards)
        return state_batch, reward_batch

    return sample


def decode_lidar_sweeps() -> Work:
    rng = _seeded()
    messages = [rng.random((120_000, 4), np.float32).tobytes() for _ in range(8)]

    def decode(payload: bytes) -> Any:
        count = len(payload) // 4
        cloud = np.array(  # slow: element-walk
            struct.unpack(f"<{count}f", payload),
            dtype=np.float32,
        )
        return cloud.reshape(-1, 4)

    return lambda: [decode(message)[:, 2].max() for message in messages]


def class_weights_from_masks() -> Work:
    masks = _seeded().integers(0, 21, (8, 512, 512), dtype=np.uint8)

    def work() -> dict[int, float]:
        pixels: Counter[int] = Counter()
        for mask in masks:
            pixels.update(mask.ravel())  # slow: element-walk
        total = pixels.total()
        return {int(label): total / count for label, count in pixels.items()}

    return work


def samples_for_the_sound_card() -> Work:
    stereo = _seeded().integers(-9000, 9000, (30 * 48_000, 2), dtype=np.int16)

    class Player:
        def __init__(self) -> None:
            self.stream = io.BytesIO()

        def play(self, sound: Any) -> int:
            interleaved = sound.reshape(-1)
            pcm = array.array("h", interleaved)  # slow: element-walk
            self.stream.seek(0)
            return self.stream.write(pcm)

    player = Player()
    return lambda: player.play(stereo)


def confusion_matrix_by_sample() -> Work:
    _seeded()
    batches = [(torch.randn(250, 10), torch.randint(10, (250,))) for _ in range(70)]

    class Confusion:
        def __init__(self, classes: int) -> None:
            self.matrix = torch.zeros(classes, classes)

        def update(self, logits: torch.Tensor, labels: torch.Tensor) -> None:
            for row in range(len(labels)):
                guess = logits[row].argmax()  # slow: tiny-ops
                self.matrix[labels[row], guess] += 1  # slow: tiny-ops

    def work() -> torch.Tensor:
        confusion = Confusion(10)
        for logits, labels in batches:
            confusion.update(logits, labels)
        return confusion.matrix

    return work


def similarity_of_every_user_pair() -> Work:
    rng = _seeded()
    tastes = {f"user{n}": rng.random(24) for n in range(180)}

    def work() -> dict[str, dict[str, float]]:
        similarity: dict[str, dict[str, float]] = {name: {} for name in tastes}
        for name, mine in tastes.items():
            for other, theirs in tastes.items():
                similarity[name][other] = 1 - cosine(mine, theirs)  # slow: tiny-ops
        return similarity

    return work


def pooling_layer_from_scratch() -> Work:
    activations = _seeded().random((16, 16, 28, 28), np.float32)

    class MaxPool:
        size = 2

        def forward(self, x: Any) -> Any:
            k = self.size
            out = np.empty((*x.shape[:2], x.shape[2] // k, x.shape[3] // k), x.dtype)
            for n, c, i, j in np.ndindex(out.shape):
                window = x[n, c, i * k : (i + 1) * k, j * k : (j + 1) * k]  # slow: tiny-ops
                out[n, c, i, j] = np.max(window)  # slow: tiny-ops
            return out

    layer = MaxPool()
    return lambda: layer.forward(activations)


def normals_of_a_mesh() -> Work:
    rng = _seeded()
    vertices = rng.random((7000, 3))
    faces = [(n, n + 1, n + 2) for n in range(len(vertices) - 2)]
    cross, norm = np.cross, np.linalg.norm

    def work() -> Any:
        normals = []
        for a, b, c in faces:
            normal = cross(  # slow: tiny-ops
                vertices[b] - vertices[a],
                vertices[c] - vertices[a],
            )
            normals.append(normal / norm(normal))  # slow: tiny-ops
        return np.array(normals)

    return work


def slices_of_a_scan() -> Work:
    scan = _seeded().random((240, 128, 128), np.float32)

    class Slices:
        def __init__(self, volume: Any) -> None:
            self.volume = volume

        def __getitem__(self, index: int) -> torch.Tensor:
            voxels = np.array(self.volume)  # slow: avoidable-copy
            return torch.from_numpy(voxels[index] * 2 - 1)

    dataset = Slices(scan)
    return lambda: [dataset[index].mean().item() for index in range(len(scan))]


def backtest_on_a_defensive_copy() -> Work:
    prices = pd.DataFrame(_seeded().random((50_000, 50)) + 1, columns=[f"stock{n}" for n in range(50)])
    spans = (5, 20, 60, 250)

    def momentum(table: pd.DataFrame, ticker: str, days: int) -> float:
        data = table.copy()  # slow: avoidable-copy
        closes = data[ticker].to_numpy()
        return float(closes[-1] / closes[-days] - 1)

    return lambda: {(ticker, days): momentum(prices, ticker, days) for ticker in prices for days in spans}


@staged(OMP_NUM_THREADS=1)
def log_the_output_bias() -> Work:
    _seeded()
    model = nn.Sequential(nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 80))

    def bias_of(net: nn.Module, label: int) -> float:
        state = copy.deepcopy(net.state_dict())  # slow: avoidable-copy
        return float(state["2.bias"][label])

    return lambda: [bias_of(model, label) for label in range(80)]


def sparse_rows_stacked_as_they_come() -> Work:
    rng = _seeded()
    chunks = [sparse.csr_matrix(rng.random((40, 500)) * (rng.random((40, 500)) < 0.15)) for _ in range(400)]

    def work() -> Any:
        features = None
        for chunk in chunks:
            if features is None:
                features = chunk
                continue
            features = sparse.vstack([features, chunk], format="csr")  # slow: growing-copy
        return features

    return work


@staged(OMP_NUM_THREADS=1)
def hook_that_gathers_activations() -> Work:
    _seeded()
    model = nn.Sequential(nn.Linear(8, 256), nn.ReLU())
    batches = torch.rand(600, 16, 8)

    class Recorder:
        def __init__(self) -> None:
            self.seen = torch.empty(0, 256)

        def __call__(self, module: nn.Module, inputs: Any, output: torch.Tensor) -> None:
            self.seen = torch.cat(  # slow: growing-copy
                (self.seen, output),
                dim=0,
            )

    @torch.no_grad()
    def work() -> torch.Tensor:
        recorder = Recorder()
        with model[1].register_forward_hook(recorder):
            for batch in batches:
                model(batch)
        return recorder.seen

    return work


def receive_a_tensor_in_packets() -> Work:
    sent = _seeded().random(2_400_000, np.float32).tobytes()

    def receive(connection: io.BytesIO) -> Any:
        data = b""
        while packet := connection.read(8192):
            data = b"".join((data, packet))  # slow: growing-copy
        return np.frombuffer(data, np.float32)

    return lambda: receive(io.BytesIO(sent)).mean()


def add_alpha_to_large_frames() -> Work:
    frames = _seeded().integers(0, 256, (2, 3000, 4000, 3), dtype=np.uint8)

    def preview(frame: Any) -> Any:
        rgba = cv2.cvtColor(frame, cv2.COLOR_BGR2RGBA)  # slow: fresh-pages
        return cv2.resize(rgba, (160, 120), interpolation=cv2.INTER_NEAREST)

    return lambda: [preview(frames[n % 2]) for n in range(20)]


@staged(OMP_NUM_THREADS=1)
def bag_of_words_for_each_batch() -> Work:
    _seeded()
    vocabulary = 50_000
    batches = torch.randint(vocabulary, (6, 256, 30))

    def encode(tokens: torch.Tensor) -> torch.Tensor:
        bags = torch.zeros(len(tokens), vocabulary)  # slow: fresh-pages
        return bags.scatter_(1, tokens, 1.0)

    def work() -> list[float]:
        distinct = []
        for tokens in batches:
            distinct.append(encode(tokens).sum().item() / len(tokens))
        return distinct

    return work


@staged(NUMBA_NUM_THREADS=64)
def parallel_kernel_with_a_cluster_setting() -> Work:
    start, velocity = _seeded().random((2, 20_000))

    @numba.njit(parallel=True)
    def drift(position: Any, velocity: Any, dt: float) -> None:
        for i in numba.prange(len(position)):
            position[i] += velocity[i] * dt

    drift(start, velocity, 0.0)

    def simulate() -> Any:
        position = start.copy()
        for _ in range(400):
            drift(position, velocity, 0.01)  # slow: thread-contention
        return position

    return simulate


@staged(OMP_NUM_THREADS=1)
def search_with_a_default_dtype_query() -> Work:
    rng = _seeded()
    queries = rng.normal(size=(100, 128))

    class Index:
        def __init__(self, vectors: Any) -> None:
            self.vectors = vectors

        def nearest(self, query: Any) -> int:
            scores = self.vectors.dot(query)  # slow: slow-dtype
            return int(scores.argmax())

    index = Index(rng.standard_normal((20_000, 128), np.float32))
    return lambda: [index.nearest(query) for query in queries]


def results_table_filled_with_none() -> Work:
    runs = _seeded().random((20, 500))
    results = np.full(runs.shape, None)
    for row, run in enumerate(runs):
        results[row] = run
    targets = np.linspace(0, 1, 200).tolist()

    def mean_squared_errors(table: Any, target: float) -> Any:
        return np.mean((table - target) ** 2, axis=1)  # slow: slow-dtype

    return lambda: [mean_squared_errors(results, target).min() for target in targets]


def ufunc_built_by_each_instance() -> Work:
    takes = _seeded().normal(size=(3, 20_000))

    def soft_clip(x: float, drive: float) -> float:
        return math.tanh(drive * x) / math.tanh(drive)

    class Distortion:
        def __init__(self, drive: float) -> None:
            self.drive = drive
            self.shape = numba.vectorize(["float64(float64, float64)"])(soft_clip)  # slow: recompile

        def __call__(self, audio: Any) -> Any:
            return self.shape(audio, self.drive)

    return lambda: [Distortion(2.0)(take) for take in takes]


def trace_for_each_request() -> Work:
    _seeded()
    model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 4)).eval()
    requests = torch.rand(10, 8, 32)

    @torch.no_grad()
    def predict(features: torch.Tensor) -> list[int]:
        fast_model = torch.jit.trace(model, features)  # slow: recompile
        return list(fast_model(features).argmax(dim=1).tolist())

    return lambda: [predict(request) for request in requests]


def empty_grid_of_buckets() -> Work:
    cells = _seeded().integers(0, 550, (5000, 2)).tolist()

    @dataclass
    class SpatialHash:
        buckets: list[list[list[int]]]

        @classmethod
        def of_size(cls, side: int) -> Any:
            return cls([[[] for _ in range(side)] for _ in range(side)])  # slow: gc-pause

    def work() -> Any:
        grid = SpatialHash.of_size(550)
        for particle, (row, column) in enumerate(cells):
            grid.buckets[row][column].append(particle)
        return grid

    return work


def decompress_depth_maps() -> Work:
    """Turns bytes into tensors, but through the buffer; the time goes to decompression."""
    rng = _seeded()
    blobs = [zlib.compress(rng.integers(0, 900, (480, 640), dtype=np.int16).tobytes(), 1) for _ in range(6)]

    def load(blob: bytes) -> torch.Tensor:
        raw = bytearray(zlib.decompress(blob))
        return torch.frombuffer(raw, dtype=torch.int16).view(480, 640)

    return lambda: [load(blobs[n % len(blobs)])[240, 320].item() for n in range(48)]


def areas_of_convex_hulls() -> Work:
    """Makes a tensor from a list of NumPy scalars, but there are few and each took long to find."""
    clouds = _seeded().normal(size=(30, 40_000, 3))

    def work() -> torch.Tensor:
        areas = [np.float32(spatial.ConvexHull(cloud).area) for cloud in clouds]
        return torch.tensor(areas)

    return work


@staged(OMP_NUM_THREADS=1)
def recurrent_cell_over_time() -> Work:
    """Loops over time steps, but each depends on the last and is a large product."""
    _seeded()
    cell, sequence = nn.GRUCell(256, 512), torch.rand(50, 128, 256)

    @torch.inference_mode()
    def work() -> torch.Tensor:
        hidden = torch.zeros(128, 512)
        for step in range(len(sequence)):
            hidden = cell(sequence[step], hidden)
        return hidden

    return work


def edit_distance_in_a_kernel() -> Work:
    """Indexes one scalar at a time, but in compiled code."""
    reads = _seeded().integers(0, 4, (16, 2, 2000), dtype=np.uint8)

    @numba.njit
    def distance(a: Any, b: Any) -> int:
        row = np.arange(len(b) + 1)
        for i in range(len(a)):
            diagonal, row[0] = row[0], i + 1
            for j in range(len(b)):
                best = min(row[j] + 1, row[j + 1] + 1, diagonal + (a[i] != b[j]))
                diagonal, row[j + 1] = row[j + 1], best
        return int(row[-1])

    distance(reads[0, 0, :2], reads[0, 1, :2])
    return lambda: [distance(a, b) for a, b in reads]


def permutation_test() -> Work:
    """Copies its input, which is then shuffled in place and must survive."""
    observed = _seeded().normal(size=200_000)

    def work() -> list[float]:
        rng, differences = np.random.default_rng(1), []
        pooled = observed.copy()
        for _ in range(60):
            rng.shuffle(pooled)
            differences.append(pooled[:100_000].mean() - pooled[100_000:].mean())
        return differences

    return work


@staged(OMP_NUM_THREADS=1)
def keep_the_best_weights() -> Work:
    """Deep-copies weights that it only stores, but training goes on to overwrite the originals."""
    _seeded()
    x, y = torch.randn(4096, 256), torch.randn(4096, 1)
    model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001)

    def work() -> Any:
        lowest, best = math.inf, None
        for _ in range(10):
            optimiser.zero_grad()
            loss = nn.functional.mse_loss(model(x), y)
            if loss.item() < lowest:
                lowest, best = loss.item(), copy.deepcopy(model.state_dict())
            loss.backward()
            optimiser.step()
        return best

    return work


def history_of_a_power_iteration() -> Work:
    """Appends to an array in a loop, but it stays tiny beside the work of each step."""
    rng = _seeded()
    size, links = 100_000, 1_000_000
    graph = sparse.csr_matrix((rng.random(links), rng.integers(0, size, (2, links))), shape=(size, size))

    def work() -> Any:
        rank, estimates = np.ones(size), np.array([])
        for _ in range(100):
            rank = graph @ rank
            estimates = np.append(estimates, rank.max())
            rank /= estimates[-1]
        return rank, estimates

    return work


def filter_a_long_recording() -> Work:
    """Returns a large new array, but the filter costs far more than its pages."""
    recording = _seeded().normal(size=4_500_000)
    sections = signal.butter(20, (0.1, 0.3), btype="bandpass", output="sos")
    return lambda: signal.sosfilt(sections, recording)


def neighbours_on_two_threads() -> Work:
    """Starts threads, but only two, and each has a long search to do."""
    points, probes = _seeded().random((2, 100_000, 3))
    tree = spatial.KDTree(points)
    probes = probes[np.lexsort((probes * 20).astype(int).T)]
    return lambda: tree.query(probes, k=12, workers=2)


@staged(OMP_NUM_THREADS=1)
def spectra_of_half_precision_features() -> Work:
    """Stores float16, but widens each block once before the arithmetic."""
    stored = _seeded().normal(size=(14, 400, 400)).astype(np.float16)

    def spectrum(block: Any) -> torch.Tensor:
        return torch.linalg.svdvals(torch.from_numpy(block).float())

    return lambda: torch.stack([spectrum(block) for block in stored])


def kernels_cached_by_degree() -> Work:
    """Defines a jitted function inside a method, but compiles each variant only once."""
    starts = _seeded().random(20_000)

    class Maps:
        def __init__(self) -> None:
            self.kernels: dict[int, Any] = {}

        def get(self, degree: int) -> Any:
            if degree not in self.kernels:

                @numba.njit
                def iterate(x: Any) -> Any:
                    out = x.copy()
                    for _ in range(300):
                        for i in range(len(out)):
                            out[i] = math.cos(out[i] ** degree)
                    return out

                self.kernels[degree] = iterate
            return self.kernels[degree]

    maps = Maps()
    for degree in (2, 3):
        maps.get(degree)(starts[:2])
    return lambda: [maps.get(degree)(starts).mean() for degree in (2, 3)]


def describe_each_contour() -> Work:
    """Keeps an object for each shape it finds, but too few for collections to matter."""
    noise = _seeded().random((3, 900, 1200), np.float32)
    slides = [cv2.GaussianBlur(layer, (0, 0), 12) for layer in noise]
    slides = [cv2.normalize(slide, slide, 0, 255, cv2.NORM_MINMAX).astype(np.uint8) for slide in slides]

    @dataclass
    class Blob:
        area: float
        box: list[int]

    def work() -> list[Blob]:
        blobs = []
        for slide in slides:
            smooth = cv2.bilateralFilter(slide, 15, 30, 30)
            _, mask = cv2.threshold(smooth, 160, 255, cv2.THRESH_BINARY)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            for contour in contours:
                blobs.append(Blob(cv2.contourArea(contour), list(cv2.boundingRect(contour))))
        return blobs

    return work
