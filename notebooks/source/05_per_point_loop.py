# %% [markdown]
# # 05 · Replace a per-point loop
#
# A loop over 100,000 points is slow in NumPy, and the same loop in torch is several times slower still. You will count what each turn of it really does, turn the loop into one expression, and see what three compilers can and cannot do for it.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included. This is the slowest lesson to run: the loops take seconds, and so does `torch.compile`.

# %%
import logging
import warnings

import numba
import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, duration, free_memory, has, show
from tensor_clinic.course import gpu, pictures, reports, samples

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# The sample is a laser scan of a street that the course made up. To use your own points, put the path of a `.npy` or text file here. The lesson uses the first 100,000.

# %% tags=["gpu"]
POINTS = None  # or a path, such as "scan.csv"

points = samples.scan(POINTS)  # shape (n, 3): x, y, z
angle = np.radians(25)
transform = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
points_t, transform_t = torch.from_numpy(points), torch.from_numpy(transform)

# %% [markdown]
# ## The report
#
# The PyTorch forum thread *Why is looping through pytorch tensors so slow (compared to Numpy)?* multiplies each point by a 3×3 matrix, and keeps the first coordinate where it is positive. With our matrix, that is how far the point lies ahead of a turned camera: its **depth**.


# %% tags=["gpu"]
def numpy_loop(points, transform):
    depths = np.zeros(len(points))
    for i in range(len(points)):
        moved = transform @ points[i]
        if moved[0] > 0:
            depths[i] = moved[0]
    return depths


def torch_loop(points, transform):
    depths = points.new_zeros(len(points))
    for i in range(len(points)):
        moved = transform @ points[i]
        if moved[0] > 0:
            depths[i] = moved[0]
    return depths


show(pictures.scan(points, numpy_loop(points, transform)))

# %% [markdown]
# On the poster's machine, the NumPy loop took 674 ms, and the torch loop 6.09 s. The thread tried three cures: `no_grad`, which stops torch recording steps for gradients; **TorchScript**, which runs the function in torch's own interpreter in place of Python's; and Numba, which compiles the NumPy loop to machine code.
#
# **Predict.** Which of the three brings the torch loop's time below the NumPy loop's?
#
# <details><summary>Show the answer</summary>
#
# Only Numba. It is the only one that gets rid of torch's and NumPy's cost for each call.
#
# </details>

# %% [markdown]
# ## Reproduce it
#
# TorchScript is deprecated, so we silence its warning.

# %%
warnings.filterwarnings("ignore", ".*torch.jit.script")
without_grad = torch.no_grad()(torch_loop)
scripted = torch.jit.script(torch_loop)
numba_loop = numba.njit(numpy_loop)

loops = tc.compare(
    {
        "torch loop": lambda: torch_loop(points_t, transform_t),
        "torch loop, no_grad": lambda: without_grad(points_t, transform_t),
        "TorchScript": lambda: scripted(points_t, transform_t),
        "NumPy loop": lambda: numpy_loop(points, transform),
        "Numba, same loop": lambda: numba_loop(points, transform),
    },
    budget=8,
)
slow = ["torch loop", "torch loop, no_grad", "TorchScript", "NumPy loop"]
show(reports.beside("loop", "How long does the loop take in each form?", loops.seconds, slow=slow))

# %%
show(
    tc.claim("NumPy's loop is at least twice as fast as torch's.", loops.speedup("NumPy loop").at_least(2)),
    tc.claim("`no_grad` does not even halve the time.", loops.speedup("torch loop, no_grad").between(0, 2)),
    tc.claim("TorchScript stays behind NumPy's loop.", loops.speedup("NumPy loop", over="TorchScript")),
    tc.claim("Numba beats them all.", loops.speedup("Numba, same loop", over="NumPy loop")),
)

# %% [markdown]
# ## Find the cause
#
# Each point needs nine multiplications, which take nanoseconds. What else is torch doing? We count its **operators**, the basic operations that it runs, on the first 1,000 points.

# %%
few = points_t[:1000]
ops = tc.count_ops(lambda: torch_loop(few, transform_t))
each = loops.seconds["torch loop"] / len(points) / (ops.total / len(few))
show(ops, f"Without the profiler, the loop takes {duration(each)} for each operator call.")

# %% [markdown]
# Even `points[i]` and `moved[0]` are operators (`select`). Each one checks its arguments, picks a routine and builds a whole tensor, often to hold a single number. NumPy takes the same steps through much lighter machinery. A reply in the thread also suspects that the two use different BLAS (matrix product) libraries. They may, but the table shows that the product is only one of the costs.
#
# That explains the two cures that failed:

# %%
variants = {"torch loop": torch_loop, "no_grad": without_grad, "TorchScript": scripted}
totals = {name: tc.count_ops(lambda fn=fn: fn(few, transform_t)).total for name, fn in variants.items()}
show(
    Table(["Form", f"Operator calls for {len(few):,} points"], list(totals.items())),
    tc.claim("All three make at least four operator calls a point.", min(totals.values()) >= 4 * len(few)),
)

# %% [markdown]
# No tensor here asks for gradients, so `no_grad` has nothing to switch off. TorchScript removes Python's share of each call, and leaves torch's.
#
# ## Fix it: one call for all the points
#
# To **vectorise** a loop is to give its work to operations on whole arrays. Work it out on five points that you can check by eye. The loop keeps only `moved[0]`, which is the point times the *first row* of the matrix. So one product with that row does every point, and `fmax` does the `if`.

# %%
five = np.array([[4, 1, 0], [-3, 2, 1], [0, 5, 2], [1, -6, 0], [np.nan, 0, 0]])
ahead = five @ transform[0]  # (5, 3) @ (3,) gives (5,)
columns = [five.tolist(), ahead.round(2), np.fmax(ahead, 0).round(2), numpy_loop(five, transform).round(2)]
show(Table(["Point", "five @ transform[0]", "np.fmax(..., 0)", "The loop"], list(zip(*columns, strict=True))))

# %% [markdown]
# The last two columns agree, even for the last point. Scanners use NaN, "not a number", for a beam that never came back.


# %% tags=["gpu"]
def vectorised_numpy(points, transform):
    return np.fmax(points @ transform[0], 0)


def vectorised_torch(points, transform):
    return torch.fmax(points @ transform[0], points.new_zeros(()))


vectorised = tc.compare(
    {
        "NumPy loop": lambda: numpy_loop(points, transform),
        "vectorised NumPy": lambda: vectorised_numpy(points, transform),
        "vectorised torch": lambda: vectorised_torch(points_t, transform_t),
    }
)
counts = [tc.count_ops(lambda p=p: vectorised_torch(p, transform_t)).total for p in (points_t[:5], points_t)]
show(
    vectorised.chart("What does vectorising gain over the faster loop?"),
    tc.claim("Torch's form is at least 30× faster.", vectorised.speedup("vectorised torch").at_least(30)),
    tc.claim(f"It makes {counts[0]} operator calls for five points, or for all.", counts[0] == counts[1]),
)

# %% [markdown]
# ## When the fix is wrong
#
# The thread's reply sketches a vectorised form too: multiply by the whole matrix, then clamp at 0. It is fast, and it is not the loop.

# %%
sketch = (torch.from_numpy(five) @ transform_t.T).clamp(min=0)
print("shape:", tuple(sketch.shape))
print("its first column:", sketch[:, 0].numpy().round(2))
print("the loop:        ", numpy_loop(five, transform).round(2))

# %% [markdown]
# It works out three coordinates where one is wanted, and `clamp` keeps a NaN that the loop turns into 0. So keep the loop as your specification, and test against it on awkward input.
#
# A loop may have no vectorised form if each step needs the result of the last (a running total is an exception), or if the work differs from point to point. Then use Numba.
#
# ## Fix it further: compile a loop over plain numbers
#
# Numba sped up the unchanged loop, but `transform @ points[i]` still makes a small array and calls a library for each point. Written with plain numbers, the loop needs neither. `prange` lets Numba split it among threads.


# %%
def scalar_loop(points, transform):
    a, b, c = transform[0]
    flat = points.ravel()  # x, y, z, x, y, z...: a fixed step lets the CPU take several points at once
    depths = np.empty(len(points))
    for i in numba.prange(len(points)):
        depth = a * flat[3 * i] + b * flat[3 * i + 1] + c * flat[3 * i + 2]
        depths[i] = depth if depth > 0 else 0
    return depths


numba_scalar = numba.njit(scalar_loop)
numba_parallel = numba.njit(scalar_loop, parallel=True)

# %% [markdown]
# `torch.compile` is the other compiler. Give it the *vectorised* form, whose steps it can fuse into one pass. Given the loop, it would try to write out all 100,000 turns. It needs a C++ compiler, and its first call is slow.

# %%
contenders = {
    "torch loop": lambda: torch_loop(points_t, transform_t),
    "vectorised NumPy": lambda: vectorised_numpy(points, transform),
    "vectorised torch": lambda: vectorised_torch(points_t, transform_t),
    "Numba, scalar": lambda: numba_scalar(points, transform),
    "Numba, parallel": lambda: numba_parallel(points, transform),
}
if has("compiler"):
    logging.getLogger("torch.utils.cpp_extension").setLevel("ERROR")  # or it may remark on a missing GPU
    frugal = {"compile_threads": 1, "cpp_cache_precompile_headers": False}  # less memory while it compiles
    compiled = torch.compile(vectorised_torch, options=frugal)
    contenders["torch.compile"] = lambda: compiled(points_t, transform_t)

final = tc.compare(contenders, budget=12)  # enough rounds that one bad one cannot decide
best = final.speedup("Numba, scalar")
show(
    final.chart("How fast can the depths be computed?"),
    tc.claim("Scalar Numba is at least 10,000× faster than the torch loop.", best.at_least(10_000)),
    tc.claim("It also beats vectorised NumPy.", final.speedup("Numba, scalar", over="vectorised NumPy")),
)

# %% [markdown]
# The compiled loop makes one pass and no temporary array. The parallel form need not win. Waking threads has a cost, and inside `prange` Numba may fall back to one point at a time. `tc.recipes.point_depths` avoids that by giving each thread a stretch of the plain loop.
#
# ## On a GPU
#
# A GPU makes the loop worse. Each operator becomes a **launch**, a request sent to the GPU, and each `if` has to wait for the answer to come back (lesson 08). We use 1,000 points for the loop, and `float32`, since Apple's GPUs have no `float64` and most others are slow at it.

# %%
if has("gpu", "loop-on-gpu"):
    device = gpu.device()
    on_cpu = points_t[:1000].float(), transform_t.float()
    on_gpu = [tensor.to(device) for tensor in on_cpu]
    forms = {
        "loop, CPU": lambda: torch_loop(*on_cpu),
        "loop, GPU": lambda: torch_loop(*on_gpu),
        "vectorised, GPU": lambda: vectorised_torch(*on_gpu),
    }
    if has("cuda-compiler"):
        fused = torch.compile(vectorised_torch, options={"compile_threads": 1})
        forms["torch.compile, GPU"] = lambda: fused(*on_gpu)
    moved = tc.compare(forms)
    show(
        moved.chart("Does a GPU help the loop? (1,000 points)", slow=["loop, CPU", "loop, GPU"]),
        tc.claim("The loop is slower on the GPU.", moved.speedup("loop, CPU", over="loop, GPU")),
    )

# %% [markdown]
# The vectorised form is what a GPU is for, given enough points. Whether it wins depends on where the points start, and where the answer is wanted.


# %% tags=["gpu"]
def places(count):
    cloud, matrix = np.resize(points, (count, 3)).astype(np.float32), transform.astype(np.float32)
    cloud_gpu, matrix_gpu = (torch.from_numpy(array).to(device) for array in (cloud, matrix))
    return {
        "CPU": lambda: cpu_depths(cloud, matrix),
        "GPU, with the trip": lambda: vectorised_torch(torch.from_numpy(cloud).to(device), matrix_gpu).cpu(),
        "GPU, data already there": lambda: vectorised_torch(cloud_gpu, matrix_gpu),
    }


# %%
if has("gpu", "gpu-crossover"):
    cpu_depths = tc.recipes.point_depths  # the scalar loop above, tuned
    amounts = [1_000, 10_000, 100_000, 1_000_000, 5_000_000]
    race = tc.sweep(places, amounts, label="points")
    show(race.chart("From how many points does the GPU win?"), pictures.crossover(amounts, race.seconds))

# %% [markdown]
# Numba can compile for NVIDIA GPUs too. A CUDA **kernel** is the body of the loop with no loop around it: the GPU starts a thread for each point, in blocks, and each thread asks which point is its own. Numba's simulator runs the same code on the CPU, slowly, so you can check it anywhere. Both run in a child, because Numba's CUDA support does not load with every NumPy.


# %% tags=["gpu"]
def build_cuda_kernel():
    global cuda  # the simulator swaps this name for its own
    from numba import cuda

    zero = np.float32(0)  # a plain 0 would make the arithmetic float64

    def depth_kernel(points, row, out):
        i = cuda.grid(1)  # this thread's point
        if i < len(out):  # the last block has threads to spare
            depth = row[0] * points[i, 0] + row[1] * points[i, 1] + row[2] * points[i, 2]
            out[i] = depth if depth > zero else zero

    return depth_kernel


def launch(kernel, points, row, out):
    kernel[(len(out) + 255) // 256, 256](points, row, out)  # blocks, and threads in each


# %% tags=["gpu"]
def run_cuda_kernel(repeats):
    from numba import config, cuda

    cloud = points[: 300 if config.ENABLE_CUDASIM else None]  # the simulator is slow
    kernel = cuda.jit(build_cuda_kernel())
    arrays = [cuda.to_device(a.astype(np.float32)) for a in (cloud, transform[0], np.ones(len(cloud)))]
    seconds = tc.trace(lambda: (launch(kernel, *arrays), cuda.synchronize()), calls=repeats).p50
    expected = vectorised_numpy(cloud, transform)
    return np.allclose(arrays[2].copy_to_host(), expected, atol=1e-5 * expected.max()), len(cloud), seconds


# %%
if has("numba-simulator", "cuda-simulator"):
    same, count, _ = tc.isolated(lambda: run_cuda_kernel(1), env={"NUMBA_ENABLE_CUDASIM": 1}).value
    show(tc.claim(f"In the simulator, the kernel agrees with NumPy on {count} points.", same))

# %%
if has("numba-cuda", "cuda-kernel"):
    same, count, seconds = tc.isolated(lambda: run_cuda_kernel(20)).value
    show(tc.claim("On the GPU, it agrees with NumPy.", same), f"{count:,} points take {duration(seconds)}.")

# %% [markdown]
# The kernel is timed with its data already on the GPU, and with a wait for it to finish.
#
# ## Exercises
#
# **1. Apply.** Vectorise this loop in torch. It gives each point's distance from the scanner, or 0 if that is not below `limit`.
#
# ```python
# result = points.new_zeros(len(points))
# for i in range(len(points)):
#     if points[i].norm() < limit:
#         result[i] = points[i].norm()
# ```


# %%
def ranges(points, limit):
    return ...


show(check("ranges", ranges))

# %% [markdown]
# <details><summary>Hint</summary>
#
# `norm` takes a `dim`. `torch.where(condition, a, b)` is an `if` for whole tensors. Multiplying by the condition would keep a NaN.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def ranges(points, limit):
#     distance = points.norm(dim=1)
#     return torch.where(distance < limit, distance, 0)
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** This loop gives the distance travelled so far at each point of a path. Each step needs the last, and yet it has a vectorised form.
#
# ```python
# result = path.new_zeros(len(path))
# for i in range(1, len(path)):
#     result[i] = result[i - 1] + (path[i] - path[i - 1]).norm()
# ```


# %%
def distance_travelled(path):
    return ...


show(check("distance_travelled", distance_travelled))

# %% [markdown]
# <details><summary>Hint</summary>
#
# `path[1:] - path[:-1]` gives every step at once. A running total is `cumsum`.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def distance_travelled(path):
#     steps = (path[1:] - path[:-1]).norm(dim=1)
#     return torch.cat([path.new_zeros(1), steps.cumsum(0)])
# ```
#
# </details>

# %% [markdown]
# ## Going further: when does compiling pay?
#
# A compiler charges on the first call. Divide that by what each later call saves, and you have the number of calls that repays it.


# %%
def repayment(name, rival):
    saved = final.seconds[rival] - final.seconds[name]
    calls = int(np.ceil(final.first_call[name] / saved)) if saved > 0 else "never"
    return name, duration(final.first_call[name]), rival, calls


pairs = [
    ("Numba, scalar", "torch loop"),
    ("Numba, scalar", "vectorised NumPy"),
    ("Numba, parallel", "vectorised NumPy"),
]
HEADER = ["Compiled form", "First call", "In place of", "Calls to repay it"]
show(Table(HEADER, [repayment(*pair) for pair in pairs]))

# %%
if has("compiler", "compile-repayment"):
    show(Table(HEADER, [repayment("torch.compile", "vectorised torch")]))

# %% [markdown]
# Against the loop, compiling pays almost at once. Against the vectorised form, it pays only in a program that runs for a long time. `torch.compile` keeps its work on disk, so its first call is shorter if you have run this lesson before. Numba does the same with `cache=True`.
#
# ## Recap
#
# - A loop over a tensor pays torch's fixed cost several times for each element. Count operator calls: they should not grow with the data.
# - Vectorise first, and test against the loop, NaN included.
# - Compile with Numba when there is no vectorised form, or when the code runs often enough to repay it.
#
# ## The fix to paste

# %%
import torch


def vectorised_torch(points, transform):
    return torch.fmax(points @ transform[0], points.new_zeros(()))


print(vectorised_torch(torch.tensor([[2.0, 0, 0], [-2.0, 0, 0]]), torch.eye(3)))

# %%
free_memory(globals())
