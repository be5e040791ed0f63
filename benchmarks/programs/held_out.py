"""Held-out programs, in the style of reports from forums and issue trackers. Not for tuning rules on."""

import array
import copy
import ctypes
import functools
import gc
import io
import itertools
import json
import multiprocessing
import pickle
import random
import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.programs import Work, staged


def _noise(*shape: int, seed: int = 0, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(seed).random(shape, dtype=dtype)


def _integers(high: int, *shape: int, seed: int = 0, dtype: Any = np.int64) -> Any:
    return np.random.default_rng(seed).integers(0, high, shape, dtype=dtype)


def _randn(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def _settle_allocator() -> None:
    """Frees one large block, after which glibc keeps smaller ones, as in any long-running process."""
    np.empty(32_000_000, np.uint8)


def _warmed(work: Work) -> Work:
    """Pays a compiler's one-off start-up, so that every later call costs the same."""
    work()
    return work


# Numbers converted one object at a time, and near misses


def wav_loudness() -> Work:
    stream = io.BytesIO(_integers(20_000, 8_000_000, dtype=np.int16).tobytes())

    def blocks(frames: int) -> Iterator[Any]:
        stream.seek(0)
        while raw := stream.read(2 * frames):
            yield np.array(struct.unpack(f"<{len(raw) // 2}h", raw), np.float32)  # slow: element-walk

    return lambda: [float(np.sqrt(np.square(block).mean())) for block in blocks(48_000)]


@staged(OMP_NUM_THREADS=1)
def replay_buffer_sampling() -> Work:
    class Transition(NamedTuple):
        state: Any
        reward: float

    memory = deque(Transition(_noise(4, 32, 32, seed=i), i % 3 - 1.0) for i in range(500))
    torch.manual_seed(0)
    critic = nn.Sequential(nn.Flatten(), nn.Linear(4096, 6))

    @torch.no_grad()
    def work() -> Any:
        picker, targets = random.Random(0), []
        for _ in range(16):
            states, rewards = zip(*picker.sample(memory, 64), strict=True)
            observed = torch.FloatTensor(states)  # slow: element-walk
            targets.append(torch.tensor(rewards) + 0.99 * critic(observed).amax(1))
        return targets

    return work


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


@staged(OMP_NUM_THREADS=1)
def arrow_embedding_search() -> Work:
    import pyarrow as pa

    _settle_allocator()
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(_noise(6_000 * 384)), 384)
    table = pa.table({"id": np.arange(6_000), "embedding": vectors})
    query = _noise(384, seed=1)

    def work() -> Any:
        scores = []
        for batch in table.to_batches(max_chunksize=500):
            matrix = np.asarray(batch["embedding"].to_pylist(), dtype="float32")  # slow: element-walk
            scores.append(matrix @ query)
        return np.concatenate(scores).argsort()[-10:]

    return work


@staged(OMP_NUM_THREADS=1)
def oscilloscope_callback() -> Work:
    traces = [array.array("f", _noise(200_000, seed=i).tobytes()) for i in range(12)]
    to_device = functools.partial(torch.as_tensor, dtype=torch.float32, device="cpu")

    def acquire(handler: Callable[[Any], float]) -> list[float]:
        return [handler(memoryview(trace)) for trace in traces]

    def on_trace(payload: Any) -> float:
        volts = to_device(payload)  # slow: element-walk
        return float(volts.max() - volts.min())

    return lambda: acquire(on_trace)


def vertex_buffer_export() -> Work:
    meshes = {f"part{i}": _noise(60_000, 8, seed=i) for i in range(10)}

    def work() -> dict[str, int]:
        sizes = {}
        for name, vertices in meshes.items():
            target = io.BytesIO()
            target.write(struct.pack("<II", *vertices.shape))
            target.write(array.array("f", vertices.flat))  # slow: element-walk
            sizes[name] = target.tell()
        return sizes

    return work


def accelerometer_spectra() -> Work:
    """Nearly element-walk: np.asarray gets an array.array, but shares it through the buffer protocol."""
    _settle_allocator()
    channels = [array.array("d", _noise(1_048_576, seed=i, dtype=np.float64).tobytes()) for i in range(6)]

    def work() -> list[float]:
        levels = []
        for channel, length in itertools.product(channels, (256, 512, 1_024, 2_048, 4_096, 8_192, 16_384)):
            samples = np.asarray(channel)
            spectrum = np.fft.rfft(samples.reshape(-1, length))
            levels.append(float(np.abs(spectrum).max()))
        return levels

    return work


@staged(OMP_NUM_THREADS=1)
def token_ids_to_encoder() -> Work:
    """Nearly element-walk: torch.tensor walks nested lists, but they are short beside the model's work."""
    _settle_allocator()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5000, 256), nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))
    batches = _integers(5000, 60, 4, 128).tolist()

    @torch.inference_mode()
    def work() -> Any:
        return [model(torch.tensor(ids)).mean().item() for ids in batches]

    return work


def sensor_log_parsing() -> Work:
    """Nearly element-walk: numbers are made one at a time, but from ragged text, not a block of memory."""
    rng = random.Random(0)
    lines = [
        f"node={rng.randrange(99)} {'retry ' * rng.randrange(3)}temp={rng.gauss(20, 4):.2f}C ok"
        for _ in range(900_000)
    ]

    def work() -> float:
        readings = np.fromiter((float(s[s.index("temp=") + 5 : s.rindex("C")]) for s in lines), np.float64)
        return float(readings.mean())

    return work


# Many small operations, and near misses


def segmentation_confusion_matrix() -> Work:
    truth, guess = (torch.from_numpy(_integers(19, 160, 160, seed=s)) for s in (0, 1))

    def work() -> Any:
        counts = torch.zeros(19, 19, dtype=torch.long)
        for y, x in itertools.product(range(160), repeat=2):
            counts[truth[y][x], guess[y][x]] += 1  # slow: tiny-ops
        return counts.diag() / counts.sum(1)

    return work


def terrain_surface_area() -> Work:
    points, faces = _noise(5_000, 3, dtype=np.float64), _integers(5_000, 12_000, 3)

    def areas() -> Iterator[Any]:
        for i, j, k in faces.tolist():
            yield np.linalg.norm(np.cross(points[j] - points[i], points[k] - points[i])) / 2  # slow: tiny-ops

    return lambda: sum(areas())


def imu_gravity_removal() -> Work:
    from scipy.spatial.transform import Rotation

    attitude, measured = _noise(10_000, 4, dtype=np.float64) + 0.1, _noise(10_000, 3, dtype=np.float64)

    def to_world(quaternion: Any, acceleration: Any) -> Any:
        return Rotation.from_quat(quaternion).apply(acceleration)  # slow: tiny-ops

    return lambda: np.array(list(map(to_world, attitude, measured))) - [0, 0, 9.81]


def gene_expression_spread() -> Work:
    expression = _noise(6_000, 12, dtype=np.float64)

    def work() -> Any:
        logged = np.log1p(expression)
        quartiles = np.apply_along_axis(np.percentile, 1, logged, [25, 75])  # slow: tiny-ops
        return np.argsort(quartiles[:, 1] - quartiles[:, 0])[-200:]

    return work


def tracker_overlap_costs() -> Work:
    @dataclass
    class Box:
        low: torch.Tensor
        high: torch.Tensor

        def __and__(self, other: "Box") -> torch.Tensor:
            sides = torch.min(self.high, other.high) - torch.max(self.low, other.low)  # slow: tiny-ops
            return sides.clamp(min=0).prod(-1)  # slow: tiny-ops

    tracks = [Box(corner, corner + 1) for corner in _randn(200, 2)]
    detections = [Box(corner, corner + 1) for corner in _randn(180, 2, seed=1)]

    def work() -> Any:
        return [[float(track & seen) for seen in detections] for track in tracks]

    return work


@staged(OMP_NUM_THREADS=1)
def diffusion_tensor_voxels() -> Work:
    factors = _noise(56, 56, 24, 3, 3, dtype=np.float64)
    tensors = factors @ factors.swapaxes(-1, -2) + np.eye(3)

    def work() -> Any:
        volume = np.zeros(tensors.shape[:3])
        for voxel in np.ndindex(volume.shape):
            volume[voxel] = np.sqrt(np.linalg.det(tensors[voxel])) * 4.18879  # slow: tiny-ops
        return volume

    return work


def lorenz_trajectory() -> Work:
    """Nearly tiny-ops: the arrays are tiny, but each step of one chaotic orbit needs the step before."""
    linear = np.array([[-10.0, 10.0, 0.0], [28.0, -1.0, 0.0], [0.0, 0.0, -8 / 3]])
    coupling = np.array([[0.0, 0.0, 0.0], [0.0, 0.0, -1.0], [0.0, 1.0, 0.0]])

    def work() -> Any:
        state = np.ones(3)
        for _ in range(60_000):
            state = state + 0.002 * (linear @ state + state[0] * (coupling @ state))
        return state

    return work


@staged(OMP_NUM_THREADS=1)
def per_subject_connectivity() -> Work:
    """Nearly tiny-ops: a loop over matrices that could be one call, but each solve is large enough."""
    series = _noise(110, 160, 200, dtype=np.float64)
    covariances = series @ series.swapaxes(1, 2)

    def work() -> Any:
        leading = np.empty((len(covariances), 160))
        for subject in range(len(covariances)):
            leading[subject] = np.linalg.eigh(covariances[subject])[1][:, -1]
        return leading

    return work


def compiled_option_paths() -> Work:
    """Nearly tiny-ops: arrays are indexed one scalar at a time, but inside a compiled function."""
    import numba

    @numba.njit
    def barrier_price(shocks: Any, strike: float) -> float:
        total = 0.0
        for path in range(shocks.shape[0]):
            spot = 100.0
            for day in range(shocks.shape[1]):
                spot *= np.exp(0.02 * shocks[path, day])
                if spot < 80.0:
                    break
            total += max(spot - strike, 0.0)
        return total / shocks.shape[0]

    shocks = _noise(10_000, 250, dtype=np.float64) - 0.5
    barrier_price(shocks[:1], 100.0)
    return lambda: [barrier_price(shocks, float(strike)) for strike in range(90, 110)]


# Duplicates that nobody writes to, and near misses


def seismic_line_picks() -> Work:
    survey = _noise(2_000, 3_000)

    def peak_time(section: Any, trace: int) -> int:
        section = section.astype(np.float32)  # slow: avoidable-copy
        return int(np.abs(section[trace : trace + 16]).sum(axis=0).argmax())

    return lambda: [peak_time(survey, trace) for trace in range(0, 1_984, 12)]


@staged(OMP_NUM_THREADS=1)
def frozen_teacher_scoring() -> Work:
    torch.manual_seed(0)
    teacher = nn.Sequential(nn.Embedding(60_000, 128), nn.Linear(128, 16)).eval()
    requests = torch.from_numpy(_integers(60_000, 60, 256))

    @torch.no_grad()
    def score(ids: torch.Tensor) -> float:
        snapshot = copy.deepcopy(teacher)  # slow: avoidable-copy
        return float(snapshot(ids).softmax(-1).amax(-1).mean())

    return lambda: [score(ids) for ids in requests]


@staged(TVM_NUM_THREADS=1, OMP_NUM_THREADS=1)
def tvm_thumbnail_feed() -> Work:
    import tvm
    from tvm import te

    _settle_allocator()
    source = te.placeholder((720, 1280, 3), "float32")
    small = te.compute((45, 80), lambda y, x: source[y * 16, x * 16, 1] * 255.0)
    shrink = tvm.compile(te.create_prim_func([source, small]), target="llvm")
    frames = [_randn(720, 1280, 3, seed=i).numpy() for i in range(3)]
    thumbnail = tvm.runtime.empty((45, 80), "float32")

    def work() -> list[float]:
        brightness = []
        for frame in itertools.islice(itertools.cycle(frames), 360):
            staged_frame = tvm.runtime.tensor(frame, tvm.cpu())  # slow: avoidable-copy
            shrink(staged_frame, thumbnail)
            brightness.append(float(np.from_dlpack(thumbnail).mean()))
        return brightness

    return work


def elevation_lookup() -> Work:
    class Raster:
        def __init__(self, heights: Any) -> None:
            self._heights = heights

        @property
        def cells(self) -> Any:
            return self._heights.flatten()  # slow: avoidable-copy

        def climb(self, route: Any) -> float:
            return float(np.diff(self.cells[route]).clip(min=0).sum())

    terrain, routes = Raster(_noise(2_401, 2_401)), _integers(2_401**2, 160, 2_000)
    return lambda: max(map(terrain.climb, routes))


def trade_table_summaries() -> Work:
    import pandas as pd

    trades = pd.DataFrame(_noise(100_000, 36, dtype=np.float64), columns=[f"venue{i}" for i in range(36)])

    def summarise(table: Any, venue: str, window: int) -> float:
        recent = table.copy().tail(window)  # slow: avoidable-copy
        return float(recent[venue].std())

    def work() -> Any:
        return {(v, w): summarise(trades, v, w) for v in trades.columns for w in (100, 1_000, 5_000)}

    return work


def radar_archive_headers() -> Work:
    sweeps = [bytearray(_integers(256, 16_000_000, seed=i, dtype=np.uint8)) for i in range(4)]

    def gates(sweep: bytearray, ray: int) -> Any:
        body = np.frombuffer(sweep[512:], dtype="<u2")  # slow: avoidable-copy
        return body[ray * 20_000 : (ray + 1) * 20_000].mean()

    return lambda: [[gates(sweep, ray) for ray in range(0, 360, 6)] for sweep in sweeps]


def rainfall_quantiles() -> Work:
    """Nearly avoidable-copy: each large record is copied, but the copy is then sorted in place."""
    stations = _noise(3, 1_000_000, dtype=np.float64)

    def deciles(record: Any) -> Any:
        ordered = record.copy()
        ordered.sort(kind="stable")
        return ordered[::100_000].tolist()

    return lambda: [deciles(record) for record in stations]


@staged(OMP_NUM_THREADS=1)
def defensive_casts() -> Work:
    """Nearly avoidable-copy: a chain of conversions on a large matrix, none of which has to copy it."""
    catalogue, users = _noise(50_000, 128), _randn(100, 128)

    def work() -> list[int]:
        best = []
        for user in users:
            items = np.ascontiguousarray(catalogue).astype(np.float32, copy=False)
            weights = torch.as_tensor(items).to(torch.float32).contiguous().reshape(-1, 128)
            best.append(int((weights @ user).argmax()))
        return best

    return work


def heat_plate_convergence() -> Work:
    """Nearly avoidable-copy: the old field is duplicated each sweep, but the original is then overwritten."""
    from scipy import ndimage

    _settle_allocator()
    start = _noise(600, 600, dtype=np.float64)

    def work() -> float:
        plate, change = start.copy(), 0.0
        for _ in range(40):
            before = plate.copy()
            ndimage.gaussian_filter(before, 3.0, output=plate)
            change = float(np.abs(plate[300] - before[300]).max())
        return change

    return work


# Accumulators copied again and again, and near misses


def ecg_stream_recorder() -> Work:
    _settle_allocator()

    class Recorder:
        def __init__(self) -> None:
            self.leads = np.empty((0, 12), np.float32)

        def on_packet(self, packet: Any) -> None:
            self.leads = np.r_[self.leads, packet]  # slow: growing-copy

    packets = _noise(1_500, 125, 12)

    def work() -> Any:
        recorder = Recorder()
        for packet in packets:
            recorder.on_packet(packet)
        return recorder.leads.max()

    return work


@staged(OMP_NUM_THREADS=1)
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


def weather_station_merge() -> Work:
    import pandas as pd

    _settle_allocator()
    days = [pd.DataFrame(_noise(360, 10, seed=i, dtype=np.float64)) for i in range(500)]

    def work() -> Any:
        history = days[0]
        for day in days[1:]:
            history = pd.concat([history, day], ignore_index=True)  # slow: growing-copy
        return history[0].mean()

    return work


def microscope_download() -> Work:
    _settle_allocator()

    @dataclass
    class Response:
        body: bytes = b""
        sizes: list[int] = field(default_factory=list)

    wire = io.BytesIO(_integers(256, 2_048 * 2_048 * 2, dtype=np.uint8).tobytes())

    def work() -> Any:
        wire.seek(0)
        response = Response()
        for chunk in iter(lambda: wire.read(4_096), b""):
            response.sizes.append(len(chunk))
            response.body += chunk  # slow: growing-copy
        return np.frombuffer(response.body, np.uint16).reshape(2_048, 2_048).max()

    return work


def document_term_matrix() -> Work:
    from scipy import sparse

    _settle_allocator()
    shards = [sparse.csr_array(_noise(20, 1_000, seed=i) * (_noise(20, 1_000) < 0.15)) for i in range(600)]

    def extend(corpus: Any, shard: Any) -> Any:
        return sparse.vstack([corpus, shard], format="csr")  # slow: growing-copy

    return lambda: functools.reduce(extend, shards).sum(axis=0)


def sliding_audio_window() -> Work:
    """Nearly growing-copy: a buffer is concatenated onto itself, but trimmed, so that it never grows."""
    hops, taper = _noise(1_200, 2_048, dtype=np.float64), np.hanning(32_768)

    def work() -> list[int]:
        window, pitches = np.zeros(32_768), []
        for hop in hops:
            window = np.concatenate([window[len(hop) :], hop])
            pitches.append(int(np.abs(np.fft.rfft(window * taper))[1:].argmax()))
        return pitches

    return work


def doubling_event_store() -> Work:
    """Nearly growing-copy: the store is copied to grow, but it doubles, so that happens only a few times."""
    pulses = _noise(360, 100_000)

    def work() -> Any:
        store, used = np.empty(1_024, np.float32), 0
        for pulse in pulses:
            hits = np.sort(np.sinh(pulse))[-1_000:]
            if used + len(hits) > len(store):
                store = np.concatenate([store, np.empty_like(store)])
            store[used : used + len(hits)] = hits
            used += len(hits)
        return store[:used]

    return work


@staged(OMP_NUM_THREADS=1)
def greedy_decoding() -> Work:
    """Nearly growing-copy: torch.cat extends the sequence at each step, but it holds only a few tokens."""
    embedding, head = _randn(8_000, 256), _randn(256, 8_000, seed=1)

    def work() -> Any:
        tokens = torch.arange(16).view(16, 1)
        for _ in range(120):
            logits = embedding[tokens[:, -4:]].mean(1) @ head
            tokens = torch.cat([tokens, logits.argmax(-1, keepdim=True)], dim=1)
        return tokens

    return work


# Memory faulted in on every call, and near misses


@staged(OMP_NUM_THREADS=1)
def ct_window_levels() -> Work:
    volume = _randn(48, 512, 512) * 400

    def work() -> list[float]:
        contrast = []
        for centre in range(-200, 300, 50):
            shown = volume.clamp(centre - 200, centre + 200)  # slow: fresh-pages
            contrast.append(float(shown[::8, ::8, ::8].std()))
        return contrast

    return work


@staged(OMP_NUM_THREADS=1)
def drone_frames_to_float() -> Work:
    class Preprocess(nn.Module):
        def forward(self, frame: torch.Tensor) -> torch.Tensor:
            return frame.float().div_(255)  # slow: fresh-pages

    clip, preprocess = torch.from_numpy(_integers(256, 6, 2160, 3840, 3, dtype=np.uint8)), Preprocess()
    return lambda: [float(preprocess(frame)[::64, ::64].mean()) for frame in clip]


@staged(MALLOC_MMAP_THRESHOLD_=131072)
def wave_tank_steps() -> Work:
    surface, velocity = _noise(500, 500, dtype=np.float64), _noise(500, 500, seed=1, dtype=np.float64)

    def energy(height: Any, speed: Any, gravity: float) -> float:
        return float((0.5 * gravity * height * height + 0.5 * speed * speed).sum())  # slow: fresh-pages

    return lambda: [energy(surface, velocity, gravity) for gravity in np.linspace(9.7, 9.9, 120).tolist()]


@staged(NUMPY_MADVISE_HUGEPAGE=0)
def slide_scanner_difference() -> Work:
    import cv2

    cv2.setNumThreads(1)
    blank, *scans = _integers(256, 4, 3_600, 3_600, 3, dtype=np.uint8)

    def residuals() -> Iterator[Any]:
        for scan in scans * 4:
            yield cv2.absdiff(scan, blank)  # slow: fresh-pages

    return lambda: [int(residual[::100, ::100].max()) for residual in residuals()]


@staged(OMP_NUM_THREADS=1)
def preallocated_exposure_blend() -> Work:
    """Nearly fresh-pages: every step has a large result, but it goes into one buffer that is kept."""
    dark, bright = _randn(3, 2_000, 2_000), _randn(3, 2_000, 2_000, seed=1)
    blend = torch.zeros_like(dark)

    def work() -> list[float]:
        return [float(torch.lerp(dark, bright, step / 50, out=blend)[0, 0].mean()) for step in range(50)]

    return work


def bessel_aperture_pattern() -> Work:
    """Nearly fresh-pages: a large output is new on each call, but computing it costs far more."""
    from scipy import special

    radius = _noise(2_200, 2_200, dtype=np.float64) * 60
    return lambda: float(special.j1(radius).max())


def sparse_occupancy_grid() -> Work:
    """Nearly fresh-pages: a huge zeroed grid is made for each scan, but few of its pages are touched."""
    scans = _noise(8, 400_000)

    def work() -> list[int]:
        occupied = []
        for ranges in scans:
            grid = np.zeros((8_000, 8_000), np.uint8)
            nearest = np.argsort(ranges, kind="stable")[:200]
            grid[4_000 + nearest % 8, nearest % 8_000] = 1
            occupied.append(int(grid[4_000:4_008].sum()))
        return occupied

    return work


# More threads than CPUs, and near misses


def pod_sized_for_the_host() -> Work:
    settings = {"intra_op_threads": 48, "mean": 0.45}
    torch.set_num_threads(int(settings["intra_op_threads"]))
    crops = _randn(100, 3, 128, 128)

    def work() -> list[float]:
        corners = []
        for crop in crops:
            centred = (crop - settings["mean"]).mul_(4.0).relu_()  # slow: thread-contention
            corners.append(centred[0, 0, 0].item())
        return corners

    return work


@staged(NUMBA_NUM_THREADS=64)
def parallel_reaction_steps() -> Work:
    import numba

    @numba.njit(parallel=True)
    def react(concentration: Any, rate: float) -> None:
        for cell in numba.prange(concentration.size):
            concentration[cell] += rate * concentration[cell] * (1.0 - concentration[cell])

    initial = _noise(20_000, dtype=np.float64)
    react(initial.copy(), 0.0)

    def work() -> Any:
        cells = initial.copy()
        for _ in range(400):
            react(cells, 0.001)  # slow: thread-contention
        return cells.mean()

    return work


def portfolio_risk_blas() -> Work:
    from threadpoolctl import threadpool_limits

    threadpool_limits(limits=8, user_api="blas")
    returns, exposures = _noise(4, 250, 200, dtype=np.float64), _noise(200, 200, seed=1, dtype=np.float64)

    def work() -> list[float]:
        risks = []
        for scenario in returns:
            losses = scenario @ exposures  # slow: thread-contention
            risks.append(float(losses.max()))
        return risks

    return work


def keyword_spotter_serving() -> Work:
    class Server:
        def __init__(self, workers: int) -> None:
            torch.manual_seed(0)
            torch.set_num_threads(workers)
            self.net = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 8, 3))

        @torch.inference_mode()
        def __call__(self, spectrogram: torch.Tensor) -> int:
            activations = self.net(spectrogram)  # slow: thread-contention
            return int(activations.argmax())

    server, clips = Server(workers=32), _randn(45, 2, 1, 40, 50)
    return lambda: list(map(server, clips))


def large_pool_left_asleep() -> Work:
    """Nearly thread-contention: torch has 32 threads, but the work is serial SciPy and never wakes them."""
    from scipy import ndimage

    torch.set_num_threads(32)
    tiles = torch.from_numpy(_noise(8, 300, 300))
    return lambda: [float(ndimage.median_filter(tile.numpy(), size=5).max()) for tile in tiles]


def two_compression_workers() -> Work:
    """Nearly thread-contention: the work runs in a thread pool, but with no more workers than CPUs."""
    import zlib

    chunks = list(_integers(16, 12, 500_000, dtype=np.uint8))

    def work() -> int:
        with ThreadPoolExecutor(max_workers=2) as pool:
            return sum(map(len, pool.map(zlib.compress, chunks)))

    return work


@staged(NUMBA_NUM_THREADS=32)
def capped_nbody_potential() -> Work:
    """Nearly thread-contention: the environment asks for 32 threads, but the program caps them at one."""
    import numba

    @numba.njit(parallel=True)
    def potential(x: Any, y: Any) -> float:
        total = 0.0
        for i in numba.prange(len(x)):
            for j in range(len(x)):
                total += 1.0 / np.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + 0.01)
        return total

    numba.set_num_threads(1)
    snapshots = _noise(8, 2, 3_000, dtype=np.float64)
    potential(*snapshots[0])
    return lambda: [potential(x, y) for x, y in snapshots]


# Types without fast code, silent promotion, and near misses


@staged(OMP_NUM_THREADS=1)
def half_precision_face_gallery() -> Work:
    gallery, probes = _noise(3_000, 256).astype("f2"), _noise(64, 256, seed=1).astype("f2")

    def work() -> Any:
        similarity = probes.dot(gallery.T)  # slow: slow-dtype
        return similarity.argmax(axis=1)

    return work


@staged(OMP_NUM_THREADS=1)
def mutual_friend_counts() -> Work:
    friends = np.where(_noise(700, 700) < 0.05, 1, 0)

    def work() -> int:
        mutual = np.linalg.matrix_power(friends, 2)  # slow: slow-dtype
        return int((mutual * friends).sum()) // 6

    return work


@staged(OMP_NUM_THREADS=1)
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


def survey_weighted_income() -> Work:
    import pandas as pd

    answers = pd.DataFrame({"income": _noise(20_000, dtype=np.float64), "region": "north"})
    answers["weight"] = _noise(20_000, seed=1, dtype=np.float64)
    income, _, weight = answers.to_numpy().T

    def after_tax(rate: float) -> float:
        return float((income * (1 - rate) * weight).sum() / weight.sum())  # slow: slow-dtype

    return lambda: [after_tax(permille / 1_000) for permille in range(100, 500, 2)]


def hologram_phase_screen() -> Work:
    paths = _noise(24, 256, 256)
    wavenumbers = 2 * np.pi / np.linspace(0.4, 0.7, 8)

    def work() -> Any:
        fringes = np.zeros((256, 256), np.float32)
        for path, k in itertools.product(paths, wavenumbers):
            fringes += np.cos(k * path)  # slow: slow-dtype
        return fringes

    return work


def pulsar_timing_likelihood() -> Work:
    _settle_allocator()

    @dataclass
    class Model:
        residuals: Any
        scale: Any

        def likelihood(self, offset: float) -> float:
            return float(np.exp(-np.square((self.residuals - offset) / self.scale)).sum())  # slow: slow-dtype

    model = Model(_noise(50_000, dtype=np.float64), np.longdouble("0.25"))
    return lambda: max(np.linspace(0, 1, 80).tolist(), key=model.likelihood)


@staged(OMP_NUM_THREADS=1)
def ill_conditioned_calibration() -> Work:
    """Nearly slow-dtype: float32 input is widened to float64, but on purpose, as float32 cannot solve it."""
    positions, readings = _noise(700, 1), _noise(700, seed=1)

    def work() -> list[float]:
        x = positions.astype(np.float64)
        kernel, fits = np.exp(-np.square(x - x.T)), []
        for _ in range(30):
            kernel.flat[::701] += 1e-10
            fits.append(float(np.linalg.slogdet(kernel)[1] + readings.mean()))
        return fits

    return work


@staged(OMP_NUM_THREADS=1)
def half_storage_single_compute() -> Work:
    """Nearly slow-dtype: weights are stored as float16, but widened once before the heavy products."""
    stored, batches = (_randn(768, 768) / 28).half(), _randn(40, 384, 768, seed=1)

    def work() -> list[float]:
        weight = stored.float()
        return [float(F.linear(batch, weight).amax()) for batch in batches]

    return work


def integer_barcode_hashing() -> Work:
    """Nearly slow-dtype: heavy arithmetic on 64-bit integers, but exact, elementwise and vectorised."""
    barcodes = _integers(2**62, 60_000, dtype=np.uint64)

    def work() -> list[int]:
        mixed, shifted, sketch = np.empty_like(barcodes), np.empty_like(barcodes), []
        for seed in range(1, 8_000, 2):
            np.multiply(barcodes, np.uint64(0x9E3779B97F4A7C15 ^ (seed << 1)), out=mixed)
            mixed ^= np.right_shift(mixed, np.uint64(29), out=shifted)
            sketch.append(int(mixed.min()))
        return sketch

    return work


# The same function compiled again, and near misses


def smoothing_kernel_factory() -> Work:
    from numba import njit

    prices = _noise(4, 50_000, dtype=np.float64)

    def make_smoother(alpha: float) -> Any:
        @njit
        def smooth(series: Any) -> float:
            level = series[0]
            for value in series:
                level += alpha * (value - level)
            return level

        return smooth

    def work() -> list[float]:
        levels = []
        for series in prices:
            smoother = make_smoother(0.1)
            levels.append(smoother(series))  # slow: recompile
        return levels

    return _warmed(work)


def humidity_ufunc_property() -> Work:
    import numba

    def dew_point(celsius: float, humidity: float) -> float:
        gamma = np.log(humidity) + 17.62 * celsius / (243.12 + celsius)
        return 243.12 * gamma / (17.62 - gamma)

    class Atmosphere:
        @property
        def dew(self) -> Any:
            return numba.vectorize(["float64(float64, float64)"])(dew_point)  # slow: recompile

    air, levels = Atmosphere(), _noise(4, 2, 20_000, dtype=np.float64) + 0.01
    return _warmed(lambda: [air.dew(30 * warmth, humidity).mean() for warmth, humidity in levels])


@staged(TVM_NUM_THREADS=1)
def tvm_build_per_request() -> Work:
    import tvm
    from tvm import te

    logits = te.placeholder((64, 256), "float32")
    gated = te.compute((64, 256), lambda i, j: logits[i, j] * te.sigmoid(logits[i, j]))
    program = te.create_prim_func([logits, gated])
    requests = [tvm.runtime.tensor(_noise(64, 256, seed=i)) for i in range(8)]
    result = tvm.runtime.empty((64, 256), "float32")

    def infer(request: Any) -> float:
        tvm.compile(program, target="llvm")(request, result)  # slow: recompile
        return float(result.numpy().sum())

    return lambda: [infer(request) for request in requests]


@staged(OMP_NUM_THREADS=1)
def traced_policy_per_episode() -> Work:
    torch.manual_seed(0)
    policy = nn.Sequential(nn.Linear(24, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))
    episodes = _randn(16, 500, 24)

    @torch.no_grad()
    def evaluate(observations: torch.Tensor) -> float:
        fast_policy = torch.jit.trace(policy.eval(), observations)  # slow: recompile
        return float(fast_policy(observations).mean())

    return _warmed(lambda: sum(map(evaluate, episodes)))


def memoised_fractal_kernel() -> Work:
    """Nearly recompile: a factory that applies njit is called in the loop, but its result is memoised."""
    import numba

    @functools.cache
    def kernel(limit: int) -> Any:
        def escape(points: Any) -> int:
            steps = 0
            for c in points:
                z = 0j
                for _ in range(limit):
                    z = z * z + c
                    steps += 1
                    if z.real * z.real + z.imag * z.imag > 4.0:
                        break
            return steps

        return numba.njit(escape)

    tiles = (_noise(20, 20_000) - 1 + 1j * _noise(20, 20_000, seed=1)).astype(np.complex128)
    kernel(300)(tiles[0])
    return lambda: [kernel(300)(tile) for tile in tiles]


def mixed_signature_dispatch() -> Work:
    """Nearly recompile: argument types change from call to call, but each signature is already compiled."""
    import numba

    @numba.njit
    def entropy(counts: Any) -> float:
        total = 0.0
        for count in counts:
            total -= (count + 1.0) * np.log(count + 1.0)
        return total

    histograms = [_integers(200, 500_000).astype(kind) for kind in ("u1", "i4", "f4", "f8")]
    for histogram in histograms:
        entropy(histogram)
    return lambda: [entropy(histogram) for histogram in histograms * 30]


def motif_pattern_scan() -> Work:
    """Nearly recompile: re.compile is called for every read, but it finds the pattern in its cache."""
    import re

    reads = [row.tobytes() for row in np.frombuffer(b"ACGT", np.uint8)[_integers(4, 200, 100_000)]]
    return lambda: sum(len(re.compile(rb"[AG]CC[AG]CC?ATG[GT]").findall(read)) for read in reads)


# The collector going over a large heap, and near misses


@staged(OMP_NUM_THREADS=1)
def collect_after_every_batch() -> Work:
    annotations = [{"image": i, "boxes": [[i % 50, 4, 60, 80]], "tags": ["car"]} for i in range(30_000)]
    batches, weights = _randn(3, 256, 512), _randn(512, 512, seed=1)

    def release_memory() -> None:
        gc.collect()  # slow: gc-pause

    def work() -> Any:
        losses = []
        for batch in batches:
            losses.append(float((batch @ weights).square().mean()) / len(annotations))
            release_memory()
        return losses

    return work


def road_graph_unpickling() -> Work:
    ends = _integers(60_000, 60_000, 2).tolist()
    cached = pickle.dumps([[[a, [b]], [b, [a]]] for a, b in ends])
    del ends

    def work() -> int:
        roads = pickle.loads(cached)  # slow: gc-pause
        return len(roads)

    return work


def geojson_parcel_loading() -> Work:
    rings = _integers(200, 17_000, 1, 12, 2)
    document = json.dumps({"features": [{"coordinates": ring.tolist()} for ring in rings]})

    class Layer:
        def __init__(self, text: str) -> None:
            self.features = json.loads(text)["features"]  # slow: gc-pause

    return lambda: len(Layer(document).features)


def order_book_levels() -> Work:
    class Level:
        __slots__ = ("asks", "bids", "fills")

        def __init__(self, bids: list[int], asks: list[int], fills: list[int]) -> None:
            self.bids, self.asks, self.fills = bids, asks, fills

    def work() -> int:
        book = [Level([tick], [tick], []) for tick in range(80_000)]  # slow: gc-pause
        return len(book)

    return work


def frozen_catalogue_requests() -> Work:
    """Nearly gc-pause: it collects after each request, but the large heap is frozen and so is skipped."""
    catalogue = [{"sku": i, "related": [i + 1, i + 2]} for i in range(300_000)]
    scores = _noise(8, 300_000)
    gc.collect()
    gc.freeze()

    def work() -> list[Any]:
        chosen = []
        for row in scores:
            chosen.append(catalogue[np.argsort(row, kind="stable")[-1]])
            gc.collect()
        return chosen

    return work


def kmer_counting() -> Work:
    """Nearly gc-pause: it makes a great many objects, but strings and integers, which are not tracked."""
    genome = "".join(random.Random(0).choices("ACGT", k=1_100_000))

    def work() -> int:
        counts: defaultdict[str, int] = defaultdict(int)
        for start in range(len(genome) - 7):
            counts[genome[start : start + 7]] += 1
        return max(counts.values())

    return work


def citation_graph_walk() -> Work:
    """Nearly gc-pause: short-lived lists are made beside a large heap, but die before any collection."""
    papers = [{"cites": cited} for cited in _integers(200_000, 200_000, 4).tolist()]
    gc.collect()

    def work() -> int:
        reach = 0
        for paper in papers[:60_000]:
            second_hop = [papers[cited]["cites"] for cited in paper["cites"]]
            reach += len(set().union(*second_hop))
        return reach

    return work
