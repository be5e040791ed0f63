# %% [markdown]
# # 09 · Take a video pipeline to the memory floor
#
# Real programs make several mistakes at once, and the worst one hides the rest. You will take a pipeline that has the mistakes of all five forum cases, and fix whichever costs most until only decoding and the model are left.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included. It draws on lessons 02 and 04 to 07.

# %%
import copy

import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, free_memory, gpu, has, pipeline, samples, show

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# ## The pipeline
#
# It decodes the 1080p sample clip two frames at a time. OpenCV gives each pixel as blue, green, red (**BGR**). The pipeline **normalises** each frame, which here means the reverse order (RGB), one plane for each colour, and values centred on zero. A small convolutional model, with seeded random weights, scores each patch of the picture. The last stage adds up the positive scores in each column.

# %% tags=["gpu"]
BATCH = 2
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
torch.manual_seed(0)
conv, relu = torch.nn.Conv2d, torch.nn.ReLU()
layers = [conv(3, 16, 8, stride=8), relu, conv(16, 32, 3), relu, conv(32, 1, 3, stride=2, bias=False)]
model = torch.nn.Sequential(*layers).requires_grad_(False)


def normalise_each(frames):
    return [((frame[..., ::-1].astype(np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1) for frame in frames]


def column_loop(scores):
    totals = torch.zeros(len(scores), scores.shape[-1])
    for n, _, y, x in np.ndindex(scores.shape):
        if scores[n, 0, y, x] > 0:
            totals[n, x] += scores[n, 0, y, x]
    return totals


# %% [markdown]
# Each stage takes what the one before returned. As a stand-in for a container on a large host, we add one more mistake on purpose: torch's **thread pool**, the threads that share a large operation, gets 32 threads for each CPU. `pipeline.measure` runs the stages in a fresh process, times each, and keeps the first results for comparison. In its charts, the work that must be done is grey, and any other stage that takes over 15% is orange.

# %%
stages = {
    "normalise": normalise_each,
    "batch": lambda images: torch.tensor(images).numpy(),
    "hand over": lambda batch: torch.tensor(batch),
    "model": model,
    "post-process": column_loop,
}
cpus = tc.machine().usable_cpus
crowd = min(32 * cpus, 256)
steps = {"as written": pipeline.measure(stages, BATCH, threads=crowd)}
show(steps["as written"].chart("Where does the time for one frame go?"))

# %% [markdown]
# **Predict.** If you could make normalising take no time at all, how much faster would this pipeline be?
#
# <details><summary>Show the answer</summary>
#
# Only a little. A stage cannot give back more than its share, so always start with the longest bar.
#
# </details>

# %% [markdown]
# ## Fix the longest bar, then measure again
#
# ### Step 1: stop walking the batch
#
# `torch.tensor` on a list of arrays asks for every value as a Python object (lesson 02). After each step, we check that the pipeline's output has not changed.


# %%
def try_step(name, threads):
    steps[name] = pipeline.measure(stages, BATCH, threads=threads)
    same = pipeline.agree(steps[name].output, steps["as written"].output, 1e-4)
    show(
        steps[name].chart(f"Where does the time go after “{name}”?"),
        tc.claim("The output is the same.", same),
    )


stages["batch"] = lambda images: np.array(images, order="C")
try_step("copy in bulk", crowd)

# %% [markdown]
# ### Step 2: vectorise the post-processing
#
# With the walk gone, the last stage stands out. It is a loop of tiny operations (lesson 05).

# %%
stages["post-process"] = lambda scores: scores[:, 0].fmax(torch.zeros(())).sum(1)
try_step("vectorise", crowd)

# %% [markdown]
# ### Step 3: normalise in one pass, into the batch
#
# Normalising makes four frame-sized arrays, each on memory that may be fresh (lesson 04), and batching then copies the last of them. Reading the frame once and writing the result once is all that the job needs.
#
# This Numba loop does that. It runs over the frame as one flat row of bytes, because a step of 3 that the compiler can see lets it use **vector instructions**, which handle many pixels at once. It writes all three planes as it goes, where a pass for each colour would read the frame three times.

# %%
import numba


@numba.njit
def _normalize_run(flat, shift, scale, first, second, third):
    (shift0, shift1, shift2), (scale0, scale1, scale2) = shift, scale
    for i in range(len(first)):
        first[i] = (np.float32(flat[3 * i]) - shift0) * scale0
        second[i] = (np.float32(flat[3 * i + 1]) - shift1) * scale1
        third[i] = (np.float32(flat[3 * i + 2]) - shift2) * scale2


# %% [markdown]
# `recipes.normalize_frame` is that loop, plus threads for large frames and the checks that Numba leaves out. We point it straight at a slot of one reused batch, so the batching stage disappears.

# %%
from tensor_clinic import recipes

reused = []


def normalise_into_batch(frames):
    if not reused:
        reused.append(np.empty((BATCH, 3, *frames[0].shape[:2]), np.float32))
    for frame, slot in zip(frames, reused[0], strict=True):
        recipes.normalize_frame(frame, MEAN, STD, bgr=True, out=slot)
    return reused[0]


stages["normalise"] = normalise_into_batch
del stages["batch"]
try_step("one pass", crowd)

# %% [markdown]
# ### Steps 4 and 5: share the batch, and size the pool
#
# The hand-over copies an array that nobody else needs, as `tvm.runtime.tensor` did in lesson 07. And the pool is still too large (lesson 06).

# %%
stages["hand over"] = torch.from_numpy
try_step("share", crowd)

# %%
try_step("size the pool", cpus)

# %%
first, last = steps["as written"], steps["size the pool"]
left = last.share("decode", "model")
gain = last.frames_a_second / first.frames_a_second
show(
    pipeline.table(steps),
    tc.claim("The pipeline is at least 20× faster.", gain > 20, seen=f"{gain:.0f}×", timed=True),
    tc.claim(
        "Decoding and the model take over 70% of what is left.", left > 0.7, seen=f"{left:.0%}", timed=True
    ),
)

# %% [markdown]
# ## Is there anything left to gain?
#
# Normalising must read a frame's bytes and write four times as many. A plain cast moves the same bytes and does nothing else, so its time is the **memory floor** (lesson 01).


# %%
def against_the_floor():
    frame = samples.frame_reader()()
    out = np.empty((3, *frame.shape[:2]), np.float32)
    source, target = torch.from_numpy(frame), torch.from_numpy(out)
    shift, scale = (torch.from_numpy(v).view(3, 1, 1) for v in (MEAN * 255, 1 / (STD * 255)))

    def plain_cast():
        target.view(-1).copy_(source.view(-1))

    tc.limit_threads()
    return tc.compare(
        {
            "torch, in place": lambda: target.copy_(source.permute(2, 0, 1)).sub_(shift).mul_(scale),
            "normalize_frame": lambda: recipes.normalize_frame(frame, MEAN, STD, out=out),
            "a plain cast": plain_cast,
        }
    )


# %%
floor = tc.isolated(against_the_floor).value
gap = floor.speedup("normalize_frame", over="a plain cast")
show(
    floor.chart("How far is normalising from the memory floor?", floor="a plain cast"),
    tc.claim("The recipe takes less than twice as long as the cast.", gap.at_least(0.5)),
)

# %% [markdown]
# To go faster from here, change the job: decode at a lower resolution, or use a smaller model. `recipes.point_depths` takes lesson 05's loop to its floor in the same way.
#
# ## On a GPU
#
# With the model on a GPU, the fastest plan changes: upload the 8-bit frames, and normalise there (lesson 08). Many GPUs round more coarsely inside a convolution, so we allow 1% of difference from the CPU.


# %% tags=["gpu"]
def normalize_on_device(frames, shift, scale):
    planes = frames.permute(0, 3, 1, 2)  # uint8 (n, h, w, 3), seen as (n, 3, h, w)
    return ((planes - shift[:, None, None]) * scale[:, None, None]).contiguous()


def stages_on(device):
    shift, scale = (torch.from_numpy(v).to(device) for v in (MEAN * 255, 1 / (STD * 255)))
    return {
        "upload": lambda frames: torch.stack([torch.from_numpy(frame).to(device) for frame in frames]),
        "normalise": lambda frames: normalize_on_device(frames.flip(-1), shift, scale),
        "model": copy.deepcopy(model).to(device),
        "post-process": lambda scores: scores[:, 0].fmax(scores.new_zeros(())).sum(1).cpu(),
    }


# %%
if has("gpu", "pipeline-on-gpu"):
    on_gpu, read_frame = pipeline.run(stages_on(gpu.device()), BATCH), samples.frame_reader()
    expected = column_loop(model(torch.from_numpy(np.array(normalise_each([read_frame()])))))
    show(
        on_gpu.chart("Where does the time go with the model on a GPU?"),
        tc.claim("The output is the CPU's.", pipeline.agree(on_gpu.output[:1], expected.numpy(), 0.01)),
    )

# %% [markdown]
# Normalising there takes several passes over the GPU's memory, and `torch.compile` can fuse them into one. Its floor is a copy on the GPU that moves as many bytes: five for each value, counting reads and writes.

# %%
if has("cuda-compiler", "fused-normalise"):
    frames = torch.from_numpy(samples.frame_reader()()).to(gpu.device()).repeat(8, 1, 1, 1)
    constants = [torch.from_numpy(v).to(frames.device) for v in (MEAN * 255, 1 / (STD * 255))]
    fused = torch.compile(normalize_on_device, options={"compile_threads": 1})
    here, there = torch.zeros(2, 5 * frames.numel() // 8, device=frames.device)

    def device_copy():
        there.copy_(here)

    forms = {
        "eager": lambda: normalize_on_device(frames, *constants),
        "fused": lambda: fused(frames, *constants),
        "a device copy": device_copy,
    }
    passes = tc.compare(forms)
    same = np.allclose(
        forms["fused"]()[0].cpu(), normalise_each([frames[0].flip(-1).cpu().numpy()])[0], atol=1e-5
    )
    reach = passes.speedup("fused", over="a device copy")
    show(
        passes.chart("How far is normalising 8 frames from the GPU's floor?", floor="a device copy"),
        tc.claim("The values are the CPU's.", same),
        tc.claim("The fused form reaches 70% of a device copy's bandwidth.", reach.at_least(0.7)),
    )

# %% [markdown]
# Once the model is fast, decoding is the stage to look at.
#
# ## Exercises
#
# **1. Apply.** Fill the `float32` array `batch`, of shape `(n, 3, height, width)`, from a list of BGR `frames`, as RGB values from 0 to 1. Return it as a tensor, and allocate nothing large. This allocates several times:
#
# ```python
# batch[...] = np.stack(frames)[..., ::-1].transpose(0, 3, 1, 2) / 255
# return torch.tensor(batch)
# ```


# %%
def fill_batch(frames, batch):
    return ...


show(check("fill_batch", fill_batch))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Call `recipes.normalize_frame` for each frame and its slot. A mean of 0 and a `std` of 1 leave only the division by 255.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def fill_batch(frames, batch):
#     for frame, slot in zip(frames, batch):
#         tc.recipes.normalize_frame(frame, 0, 1, bgr=True, out=slot)
#     return torch.from_numpy(batch)
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** Write a one-pass kernel of your own. Fill the `float32` array `out`, of shape `(height, width)`, with the brightness of an RGB `frame`, and return it. This makes a `float64` copy of the whole frame:
#
# ```python
# out[...] = frame @ [0.299, 0.587, 0.114]
# ```


# %%
def brightness(frame, out):
    return ...


show(check("brightness", brightness))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Put `@numba.njit` above the function, and loop over rows and columns with plain numbers.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# @numba.njit
# def brightness(frame, out):
#     assert frame.shape == (*out.shape, 3)  # Numba checks no bounds
#     for y in range(out.shape[0]):
#         for x in range(out.shape[1]):
#             out[y, x] = 0.299 * frame[y, x, 0] + 0.587 * frame[y, x, 1] + 0.114 * frame[y, x, 2]
#     return out
# ```
#
# </details>

# %% [markdown]
# ## Going further: what DataLoader workers change
#
# Torch's `DataLoader` can prepare data in **worker** processes while the model runs. On Linux, up to Python 3.13, it makes them with **fork**, which clones the running process. Three things change.
#
# ### Results must cross between processes
#
# A NumPy array is **pickled**: turned into bytes, pushed through a pipe and rebuilt. A tensor is moved to shared memory, and only a handle goes through the pipe.


# %%
def from_worker(prepare, count=1):
    loader = torch.utils.data.DataLoader(
        range(count),
        num_workers=1,
        collate_fn=lambda _: prepare(),
        multiprocessing_context="fork",
        timeout=20,
    )
    return iter(loader)


def crossing():
    from multiprocessing.reduction import ForkingPickler

    frame, rows = np.ones((1080, 1920, 3), np.uint8), []
    for name, prepare in {"NumPy array": lambda: frame, "tensor": lambda: torch.from_numpy(frame)}.items():
        results = from_worker(prepare, 60)
        seconds = tc.trace(lambda results=results: next(results), calls=60).p50
        rows.append((name, len(ForkingPickler.dumps(prepare())), f"{1000 * seconds:.1f} ms"))
    return rows


# %%
if has("fork", "worker-crossing"):
    rows = tc.isolated(crossing).value
    show(
        Table(["The worker returns", "Bytes through the pipe", "Time for each frame"], rows),
        tc.claim(
            "The whole array goes through the pipe, and the tensor does not.", rows[1][1] < rows[0][1] / 1000
        ),
    )

# %% [markdown]
# Neither is free, since the tensor is still copied into shared memory. So send the small form, 8-bit frames, and normalise on arrival. The default `collate_fn` makes tensors for you. In Docker, shared memory is only 64 MB unless you pass `--shm-size`.
#
# ### Each worker has its own pools


# %%
def worker_pools():
    import cv2  # noqa: F401 (imported so that its pool is counted)

    def pools():
        return tc.machine().thread_pools

    def limited():
        tc.limit_threads(1)
        return pools()

    return {
        "main process": pools(),
        "worker": next(from_worker(pools)),
        "worker, limited": next(from_worker(limited)),
    }


# %%
if has("fork", "worker-pools"):
    pools = tc.isolated(worker_pools).value
    libraries = ["torch", "BLAS", "OpenCV"]
    show(
        Table(
            ["Threads in", *libraries], [(who, *map(found.get, libraries)) for who, found in pools.items()]
        ),
        tc.claim("Torch gives itself one thread in a worker.", pools["worker"]["torch"] == 1),
    )

# %% [markdown]
# The other libraries keep a full pool in every worker, so eight workers can mean eight times too many threads. Limit them in the loader's `worker_init_fn`.
#
# ### A pool does not survive a fork
#
# A fork copies the memory and only the thread that called it. A pool that had already started is left with no threads. If Numba's pool is run by the GNU OpenMP library, Numba notices and ends the worker process. Other builds may hang, or cope.


# %%
def fork_after_pool():
    frame, rows = np.ones((1080, 1920, 3), np.uint8), []
    recipes.normalize_frame(frame, MEAN, STD)  # starts Numba's pool
    for parallel in (False, True):
        try:
            shape = next(
                from_worker(lambda p=parallel: recipes.normalize_frame(frame, MEAN, STD, parallel=p).shape)
            )
            rows.append((parallel, f"returned a frame of shape {shape}"))
        except RuntimeError:
            rows.append((parallel, "died or hung"))
    return rows


if has("fork", "fork-after-pool"):
    forked = tc.isolated(fork_after_pool)
    show(
        Table(["parallel=", "The worker"], forked.value, forked.stderr.splitlines()[:1]),
        tc.claim("The one-thread form is safe in a worker.", "returned" in forked.value[0][1]),
    )

# %% [markdown]
# Workers are already your parallelism, so pass `parallel=False` inside them. Or start them with `multiprocessing_context="spawn"`, which begins each from scratch.
#
# ## Recap
#
# - Time each stage, fix the longest, check the output, and measure again.
# - The fastest stage reads its input once and writes straight to where the next stage will read.
# - Stop at the floor. In workers, return tensors and use one thread.
#
# ## The fix to paste
#
# The [recipe book](recipes.ipynb#Normalise-a-frame-at-the-memory-floor) has `normalize_frame` in full, for projects that do not use this package.

# %%
import numpy as np
import torch

from tensor_clinic import recipes

batch = np.empty((2, 3, 1080, 1920), np.float32)  # once, before the loop
inputs = torch.from_numpy(batch)  # the same memory
for frame, slot in zip(np.zeros((2, 1080, 1920, 3), np.uint8), batch, strict=True):
    recipes.normalize_frame(frame, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), bgr=True, out=slot)

# %%
free_memory(globals())
