# %% [markdown]
# # 06 · Explain a cast that is slow only on the server
#
# A line that takes microseconds on a laptop takes hundreds of times longer on a far bigger machine. You will make that happen on your own computer, trace it to threads that wait for each other, and learn what to set in a container.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included.

# %%
import os

import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, free_memory, has, show, slider
from tensor_clinic.course import gpu, pictures, reports, sketches

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# ## The report
#
# A post on the PyTorch forum times two ways to turn a small 8-bit image into a `float32` tensor. In one, torch does the cast. In the other, NumPy does.

# %% tags=["gpu"]
image = np.random.default_rng(0).integers(0, 256, (160, 120, 3), np.uint8)


def casts(image):
    return {
        "torch casts": lambda: torch.Tensor(image).to(torch.float32),
        "NumPy casts": lambda: torch.Tensor(image.astype(np.float32)),
    }


# %% [markdown]
# The first was 1.85 times slower on a laptop, 88 times slower on a Xeon server, and 420 times slower on a server inside Docker. That container had its own build of torch, so the report cannot tell which of the two was to blame. TorchVision's `ToDtype` made no difference (we only quote that). The poster asks why, and whether it is a bug. No reply is known.
#
# **Predict.** What does a big server have that could make a small job slower?
#
# <details><summary>Show the answer</summary>
#
# Many CPUs, and other users. Torch starts a thread for each core that it sees, whether or not it will be allowed to run them all at once.
#
# </details>

# %% [markdown]
# ## Reproduce it
#
# First, as things stand on this machine.

# %%
healthy = tc.compare(casts(image))
show(
    healthy, tc.claim("Here the two are within 10× of each other.", healthy.speedup("NumPy casts").within(10))
)

# %% [markdown]
# Torch splits large operations among a **thread pool**, which a library called OpenMP runs for it. On a shared server or in a container, the pool can have more threads than there are CPUs free to run them. That is **contention**.
#
# **We stage it**, in a child process and with no special rights: let torch start a pool of two threads, then confine the process to one CPU. The `KMP_USE_YIELD` setting makes the OpenMP in conda's torch wait the way that the one in pip's does.


# %%
def crowded(experiment, **settings):
    def child():
        torch.set_num_threads(2)
        torch.Tensor(image)  # starts the pool
        one_cpu = {min(os.sched_getaffinity(0))}
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), one_cpu)
        return experiment()

    return tc.isolated(child, env={"KMP_USE_YIELD": 0, "OMP_WAIT_POLICY": None} | settings).value


# %%
if has("affinity", "crowded-cast"):
    staged = crowded(lambda: tc.compare(casts(image)))
    ratio = staged.speedup("NumPy casts")
    here = {"as it is": healthy.speedup("NumPy casts").estimate, "staged: 2 threads, 1 CPU": ratio.estimate}
    show(
        reports.beside("cast", "How many times slower is torch's cast?", here, slow=list(here)[1:]),
        staged,
        tc.claim("Under contention, NumPy's cast is at least 50× faster.", ratio.at_least(50)),
    )

# %% [markdown]
# The code and the image are unchanged, and now the gap is of the kind that the servers showed.
#
# ## Find the cause
#
# ### The profile says where
#
# The poster's profile had two `aten::to` calls for each copy, and put the time in `aten::copy_`. Here is ours, for 100 staged calls.


# %%
def profile():
    cast = casts(image)["torch casts"]
    return tc.count_ops(lambda: [cast().shape for _ in range(100)], nested=True)


if has("affinity", "crowded-profile"):
    ops = crowded(profile)
    copy = {
        "as it is": profile().seconds["aten::copy_"] / 100,
        list(here)[1]: ops.seconds["aten::copy_"] / 100,
    }
    twice = (ops["aten::to"], ops["aten::copy_"]) == (200, 100)
    show(
        ops,
        tc.claim("There are two `to` calls for each copy, as reported.", twice),
        reports.beside("cast-profile", "How long does one aten::copy_ take?", copy, slow=list(copy)[1:]),
    )

# %% [markdown]
# The `.to(torch.float32)` looks guilty, and does nothing: `torch.Tensor` has already cast. The time is in the one real copy. But a profile cannot tell working from waiting.
#
# ### A cliff says why
#
# Torch keeps an operation on one thread up to its **grain size** of 32,768 elements, and calls in the pool above that. NumPy's cast never uses threads. Our image has 57,600 elements. If the pool is the cause, one element more than the grain size should be enough to set it off.


# %%
def across_the_grain():
    sizes = [8_192, 16_384, 24_576, 32_768, 32_769, 40_000, 48_000, 57_600, 80_000, 131_072]
    return tc.sweep(lambda n: casts(np.ones(n, np.uint8)), sizes, label="elements", budget=0.15)


if has("affinity", "grain-cliff"):
    cliff = crowded(across_the_grain)
    step = cliff[32_769].seconds["torch casts"] / cliff[32_768].seconds["torch casts"]
    show(
        cliff.chart(
            "Staged: at what size does torch's cast become slow?", mark=(32_768, "grain size, 32,768")
        ),
        tc.claim("One more element makes it over 20× slower.", step > 20, seen=f"{step:,.0f}×", timed=True),
    )

# %% [markdown]
# Beyond the cliff the line is nearly flat, so this time is not spent on the data. It is spent waiting. A thread that has done its share **spins**: it checks again and again whether the others have finished, which is quicker than sleeping if each has a CPU. With one CPU, the spinning thread keeps out the very thread that it is waiting for, until the system steps in some milliseconds later.

# %%
show(sketches.spinning())

# %% [markdown]
# ### More threads than CPUs
#
# A pool that is simply too large hurts too. This time nothing is confined, and only the size of the pool changes.


# %%
def with_threads(count):
    torch.set_num_threads(count)
    return casts(image)


cpus = tc.machine().usable_cpus
counts = sorted({1, cpus, *(min(cpus * factor, 256) for factor in (2, 4, 8, 16, 32))})
threads = tc.isolated(lambda: tc.sweep(with_threads, counts, label="threads in torch's pool")).value
cost = threads[counts[-1]].seconds["torch casts"] / threads[1].seconds["torch casts"]
show(
    threads.chart("Staged: what do extra threads cost?", mark=(cpus, "usable CPUs")),
    tc.claim(f"{counts[-1]} threads take over 3× as long as one.", cost > 3, seen=f"{cost:.0f}×", timed=True),
)

# %% [markdown]
# Each extra thread has to be woken and waited for. This is milder than the first experiment, because OpenMP spins less when it knows that it has too few CPUs. A container's limit is the worst kind, since OpenMP cannot see it.
#
# **So is it a bug?** Not in the cast. It is a default that assumes the process has the machine to itself. The mechanism fits every detail of the report, but we have not examined the poster's servers.
#
# ## Fix it
#
# There are three ways out: size the pool to the CPUs you have, keep this small job away from the pool, or tell waiting threads to sleep. We try each under the same staged contention.


# %%
def sized_pool():
    tc.limit_threads()  # here, the same as torch.set_num_threads(1)
    return tc.compare(casts(image))


if has("affinity", "crowded-fixes"):
    sized = crowded(sized_pool)
    passive = crowded(lambda: tc.compare(casts(image)), OMP_WAIT_POLICY="PASSIVE")
    seconds = {
        "no fix": staged.seconds["torch casts"],
        "size the pool": sized.seconds["torch casts"],
        "let NumPy cast": staged.seconds["NumPy casts"],
        "OMP_WAIT_POLICY=PASSIVE": passive.seconds["torch casts"],
    }
    least = seconds["no fix"] / max(list(seconds.values())[1:])
    show(
        pictures.timings("Staged: how long does the cast take with each fix?", seconds),
        tc.claim("Every fix gains at least 20×.", least > 20, seen=f"{least:.0f}× or more", timed=True),
        tc.claim("With a sized pool, the two casts are within 5×.", sized.speedup("NumPy casts").within(5)),
    )

# %% [markdown]
# Prefer the first. Letting NumPy cast mends this one line, and the next torch operation above the grain size will stall in the same way.
#
# ### What to set
#
# Set `OMP_NUM_THREADS` before Python starts. Torch and the matrix libraries under NumPy read it. Numba reads `NUMBA_NUM_THREADS`, so give it the same value. These settings follow each system's conventions, and the course has not run them there.
#
# | Where | The limit | What to add |
# |---|---|---|
# | Docker | `--cpus=4` limits CPU *time*, and leaves every core visible | `-e OMP_NUM_THREADS=4` |
# | Kubernetes | `resources.limits.cpu` works in the same way | the `env` entry below |
# | Slurm | `--cpus-per-task=4` | `export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK` |
# | Several processes on one machine | each starts a full pool | the CPUs divided by the number of processes |
#
# ```yaml
# env:
#   - name: OMP_NUM_THREADS
#     valueFrom:
#       resourceFieldRef:
#         resource: limits.cpu  # rounded up, so use a whole number of CPUs
# ```
#
# ## When the fix is wrong
#
# One thread is right for one CPU, and not everywhere. Large operations do gain from a pool, if the CPUs are really there.

# %%
matrix = torch.ones(768, 768)
product = tc.sweep(
    lambda _: {"768×768 matrix product": lambda: matrix @ matrix},
    sorted({1, cpus}),
    within=tc.limit_threads,
    label="Threads",
)
show(product)

# %% [markdown]
# Watch your measuring tool too. `torch.utils.benchmark.Timer` runs on one thread unless you pass `num_threads`, so it hides this very problem.
#
# ## On a GPU
#
# If the image is going to a GPU, there is a fourth way out: send the bytes, and cast there. That needs no CPU threads, and a quarter as much crosses to the GPU (lesson 08).

# %%
show(Table(["Cast", "Bytes sent"], [("before the transfer", 4 * image.size), ("after it", image.nbytes)]))


# %% tags=["gpu"]
def cast_orders(side):
    picture = np.resize(image, (side, side, 3))
    return {
        "cast, then send": lambda: torch.Tensor(picture).to(device),
        "send, then cast": lambda: torch.from_numpy(picture).to(device).float(),
    }


# %%
if has("gpu", "cast-order"):
    device = gpu.device()
    orders = tc.sweep(cast_orders, [128, 256, 512, 1024, 2048], label="pixels along a side")
    same = torch.equal(
        cast_orders(128)["send, then cast"]().cpu(), torch.Tensor(np.resize(image, (128, 128, 3)))
    )
    show(
        orders.chart("Should the cast come before or after the transfer?"),
        tc.claim("The values are the CPU's.", same),
        tc.claim("For the largest image, casting after is faster.", orders[2048].speedup("send, then cast")),
    )

# %% [markdown]
# For a small image the fixed cost of each step matters more than the bytes, so the two can be close.
#
# ## Exercises
#
# **1. Apply.** Turn a small NumPy image of shape `(height, width, 3)` into a `float32` tensor of shape `(3, height, width)` with values from 0 to 1, without waking torch's pool. This wakes it twice:
#
# ```python
# torch.Tensor(image).permute(2, 0, 1) / 255
# ```


# %%
def prepare(image):
    return ...


show(check("prepare", prepare))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Let NumPy cast and divide. `from_numpy` and `permute` only make views, so they are safe. Mind that `image / 255` gives `float64`.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def prepare(image):
#     return torch.from_numpy(image.astype(np.float32) / 255).permute(2, 0, 1)
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** You cannot edit a small model, and the rest of your program needs its pool. Return `model(x)`, computed on one thread, and leave the pool as you found it, even if the model raises an exception.


# %%
def on_one_thread(model, x):
    return ...


show(check("on_one_thread", on_one_thread))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Read `torch.get_num_threads()` first, and put it back in a `finally` block.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def on_one_thread(model, x):
#     before = torch.get_num_threads()
#     torch.set_num_threads(1)
#     try:
#         return model(x)
#     finally:
#         torch.set_num_threads(before)
# ```
#
# </details>

# %% [markdown]
# ## Going further: find your machine's limit
#
# The slider sets the size of the pool, and each position is measured in a fresh process. Try one thread more than your usable CPUs. The slider appears when you run the cell.


# %%
def with_pool(count):
    timed = tc.isolated(lambda: tc.compare(with_threads(count), budget=0.3)).value
    return timed.chart(f"How long does the cast take with a pool of {count}?")


slider(with_pool, "Threads", sorted({*counts, cpus + 1}), start=cpus)

# %% [markdown]
# ## Recap
#
# - Above 32,768 elements, even a cast uses torch's thread pool.
# - If the pool has more threads than free CPUs, each operation can wait for milliseconds. A cliff in time against size gives it away.
# - Size the pool to the CPUs that you may use, which can be far fewer than `os.cpu_count()`.
#
# ## The fix to paste
#
# If you know your limit, set `OMP_NUM_THREADS`. If you do not, call this at start-up. It reads the limit where Docker and Kubernetes put it.

# %%
import os
from pathlib import Path

import torch


def size_torch_pool():
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    root = Path("/sys/fs/cgroup")
    files = [root / "cpu.max", root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us"]  # v2, then v1
    limit = [word for file in files if file.exists() for word in file.read_text().split()]
    if limit and limit[0].isdigit():  # "max" or -1 means no limit
        cpus = min(cpus, max(1, int(limit[0]) // int(limit[1])))
    torch.set_num_threads(min(cpus, torch.get_num_threads()))


size_torch_pool()
print("threads:", torch.get_num_threads())

# %%
free_memory(globals())
