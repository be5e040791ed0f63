# %% [markdown]
# # 07 · Hand arrays to TVM without a copy
#
# **TVM** compiles tensor programs into fast machine code, and then getting an array into it can take as long as the program does. You will compile a real kernel, time that copy, see why the forum's fix raises an error today, and pass data in and out with no copy at all.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included. Cells that need TVM start with `if has("tvm")`, so that the lesson still reads without it.

# %%
import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, duration, free_memory, has, reports, show, sketches

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# ## The report
#
# In the TVM forum thread *Numpy array to tvm nd array is so slow*, `tvm.nd.array` took 1.98 ms on a 720×1280×3 `float32` array: as long as the poster's small model took to run. They tried `numpyasarray`, and got a tuple that TVM would not take.
#
# A reply went through torch and **DLPack**, a convention by which libraries describe their arrays to each other, and measured about 90 times less on another machine. Three questions were left open. Is there a route without torch? Who owns the memory? And what about a GPU?
#
# TVM has renamed much since then:
#
# | In the thread, or in older guides | Today |
# |---|---|
# | `tvm.nd.array(a)` | `tvm.runtime.tensor(a)` |
# | `tvm.nd.empty` | `tvm.runtime.empty` |
# | `tvm.nd.from_dlpack(capsule)` | `tvm.runtime.from_dlpack(a)` |
# | `tvm.context("cpu")` | `tvm.device("cpu")` |
# | `te.create_schedule` | `te.create_prim_func`, then `tvm.s_tir.Schedule` |
# | `tvm.build(..., "llvm -mcpu=...")` | `tvm.compile(..., {"kind": "llvm", "mcpu": ...})` |
# | `numpyasarray` | gone: it was an internal helper that returned a C description of the array, never a tensor |
#
# ## Reproduce it
#
# We need something to hand the array to. This **kernel** (here the word means a compiled routine, and not the notebook's process) rescales values from 0…1 to −1…1. In TVM you say what to compute, and then a **schedule** says how: here, 16 values at a time, with the CPU's vector instructions.

# %% tags=["gpu"]
SHAPE = (720, 1280, 3)


def build_kernel():
    import tvm
    from tvm import te

    source = te.placeholder(SHAPE, "float32", name="source")
    scaled = te.compute(SHAPE, lambda y, x, c: source[y, x, c] * 2 - 1, name="scaled")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([source, scaled]))
    _, column, colour = schedule.get_loops(schedule.get_sblock("scaled"))
    _, lanes = schedule.split(schedule.fuse(column, colour), [None, 16])
    schedule.vectorize(lanes)
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    return tvm.compile(schedule.mod, target={"kind": "llvm", "mcpu": cpu})


# %%
frame = np.random.default_rng(0).random(SHAPE, np.float32)

if has("tvm", "kernel"):
    import tvm

    kernel = build_kernel()
    source, result = tvm.runtime.tensor(frame), tvm.runtime.empty(SHAPE, "float32")
    kernel(source, result)
    show(
        tc.claim("The kernel agrees with NumPy.", np.allclose(result.numpy(), frame * 2 - 1)),
        tc.claim(
            "Its code works on vectors of 16 floats.", "<16 x float>" in kernel.mod.inspect_source("ll")
        ),
    )

# %% [markdown]
# **Predict.** Which takes longer: running this kernel, or `tvm.runtime.tensor(frame)`?
#
# <details><summary>Show the answer</summary>
#
# They are of the same order. Each reads 11 MB and writes 11 MB, and the kernel's arithmetic is nearly free.
#
# </details>

# %% [markdown]
# We time the reply's route beside them, on an array that torch allocated. The reason for that choice comes soon.


# %%
def through_torch(array):
    return tvm.runtime.from_dlpack(torch.utils.dlpack.to_dlpack(torch.from_numpy(array)))


if has("tvm", "copy-against-kernel"):
    from_torch = torch.tensor(frame).numpy()
    first_calls = tc.trace(lambda: through_torch(from_torch), calls=100).seconds  # for "Going further"
    routes = tc.compare(
        {
            "copy into TVM": lambda: tvm.runtime.tensor(from_torch),
            "through torch and DLPack": lambda: through_torch(from_torch),
            "the kernel itself": lambda: kernel(source, result),
        }
    )
    share = routes.speedup("the kernel itself")
    show(
        reports.beside("tvm", "What does the hand-over cost?", routes.seconds, slow=["copy into TVM"]),
        tc.claim("The copy takes at least half as long as the kernel.", share.at_least(0.5)),
    )

# %% [markdown]
# ## Find the cause
#
# Addresses show what each call does. The trip back has a copy of its own.

# %%
if has("tvm", "who-copies"):
    shares = {
        "tvm.runtime.tensor(array)": tc.shares_memory(tvm.runtime.tensor(from_torch), from_torch),
        "through_torch(array)": tc.shares_memory(through_torch(from_torch), from_torch),
        "result.numpy()": tc.shares_memory(result.numpy(), result),
        "np.from_dlpack(result)": tc.shares_memory(np.from_dlpack(result), result),
    }
    show(
        Table(["Call", "Shares memory"], list(shares.items())),
        tc.claim("Only the DLPack calls share.", list(shares.values()) == [False, True, False, True]),
    )

# %% [markdown]
# ### Why the forum's fix raises today
#
# Now try the reply's route on arrays that NumPy allocated. The last row is the array from above.


# %%
def attempt(convert, array):
    try:
        convert(array)
    except (RuntimeError, BufferError) as error:
        return f"{type(error).__name__}: {error}"
    return "shared"


if has("tvm", "alignment-attempts"):
    arrays = [np.zeros(n, np.float32) for n in (10, 100, 1_000, 10_000, 100_000, 10_000_000)]
    arrays.append(from_torch)
    rows = [(a.size, a.ctypes.data % 64, attempt(through_torch, a)) for a in arrays]
    by_address = all((offset == 0) == (outcome == "shared") for _, offset, outcome in rows)
    show(
        Table(["Elements", "Address % 64", "Outcome"], rows),
        tc.claim("It works exactly when the address is a multiple of 64.", by_address),
    )

# %% [markdown]
# TVM's kernels assume that data is **aligned**: that it starts at a multiple of 64 bytes, where a vector instruction can load it in one piece. NumPy's arrays usually start at some multiple of 16, so whether the fix works is luck. Torch allocates on multiples of 64, which is why our earlier array passed. `torch.from_numpy` moves nothing, so it cannot help.

# %%
show(sketches.alignment())

# %% [markdown]
# ## Fix it
#
# Allocate 64 bytes too many, and start the array at the first aligned address among them. NumPy speaks DLPack itself, so **torch is not needed**. The same function is in the helpers as `tc.aligned_empty`.


# %%
def aligned_empty(shape, dtype):
    spare = np.empty(int(np.prod(shape)) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer=spare, offset=-spare.ctypes.data % 64)


inputs, outputs = aligned_empty(SHAPE, np.float32), aligned_empty(SHAPE, np.float32)
inputs[...] = frame

# %% [markdown]
# That last line is a copy, and in real code it would undo the gain. Have whatever makes the data write it there: `np.divide(image, 255, out=inputs)`, or `file.readinto(inputs)`. Now compare the hand-over alone, and then the whole trip from NumPy to NumPy.

# %%
if has("tvm", "hand-over"):
    hand_over = tc.compare(
        {"copy": lambda: tvm.runtime.tensor(inputs), "share": lambda: tvm.runtime.from_dlpack(inputs)}
    )
    show(hand_over, tc.claim("Sharing is at least 100× faster.", hand_over.speedup("share").at_least(100)))


# %%
def copy_in_and_out():
    kernel(source.copyfrom(inputs), result)  # even with TVM's tensors reused
    return result.numpy()


def share_in_and_out():
    kernel(tvm.runtime.from_dlpack(inputs), tvm.runtime.from_dlpack(outputs))
    return outputs


if has("tvm", "round-trip"):
    trip = tc.compare({"copy in and out": copy_in_and_out, "share in and out": share_in_and_out})
    in_place = all(tc.shares_memory(tvm.runtime.from_dlpack(a), a) for a in (inputs, outputs))
    show(
        trip.chart("How long does the whole trip take, kernel included?"),
        tc.claim("TVM reads and writes NumPy's own memory.", in_place),
        tc.claim("The trip is at least 1.5× faster.", trip.speedup("share in and out").at_least(1.5)),
    )

# %% [markdown]
# The whole trip gains far less than the hand-over did, because the kernel still has to run. Three passes over the data have become one.
#
# ### Who owns the memory?
#
# NumPy allocated it and will free it, but not while the TVM tensor exists: DLPack makes the tensor keep the array alive. A weak reference lets us watch an object without keeping it alive.

# %%
import weakref

if has("tvm", "ownership"):
    array = aligned_empty(4, np.float32)
    memory = weakref.ref(array.base)
    shared = tvm.runtime.from_dlpack(array)
    del array
    outlived = memory() is not None
    del shared
    show(
        tc.claim("The memory outlives our name for the array.", outlived),
        tc.claim("It is freed when the TVM tensor goes.", memory() is None),
    )

# %% [markdown]
# The third question, about a GPU, has [a section of its own](#On-a-GPU).
#
# ## When the fix is wrong
#
# Shared memory has one set of values: do not refill `inputs` while a kernel reads it, and copy `outputs` if you need it after the next call. TVM also refuses two other kinds of array. Copy those with `tvm.runtime.tensor`.

# %%
if has("tvm", "refusals"):
    read_only = inputs.view()
    read_only.flags.writeable = False
    awkward = {"every other column": inputs[:, ::2], "read-only": read_only}
    show(Table(["Array", "Outcome"], [(n, attempt(tvm.runtime.from_dlpack, a)) for n, a in awkward.items()]))

# %% [markdown]
# One shortcut is tempting: a compiled kernel accepts NumPy arrays directly. But it does not check their alignment, and on x86 an aligned vector load from the wrong address kills the process. We try it in a child.


# %%
import sys


def skip_the_check():
    sys.modules["torch"] = None  # TVM loads torch if it can, and the child has no use for it
    misaligned = aligned_empty(np.prod(SHAPE) + 1, np.float32)[1:].reshape(SHAPE)
    build_kernel()(misaligned, aligned_empty(SHAPE, np.float32))
    return "this CPU put up with it"


if has("tvm", "misaligned-crash"):
    show(tc.isolated(skip_the_check))

# %% [markdown]
# ## On a GPU
#
# DLPack describes memory where it is, and never moves it. A NumPy array is in the CPU's memory, which a GPU kernel cannot use, so it must be copied once. A torch tensor that is already on the GPU can be shared there.
#
# The arithmetic stays, and the schedule changes. With the frame as one flat row, each value gets a GPU thread, in blocks of 256. TVM writes the CUDA code for that, and needs no GPU to do so. In it, each thread works out its own index from its block and its place in the block. The constants 2 and 1 appear in hexadecimal.


# %% tags=["gpu"]
def build_cuda_kernel(architecture):
    import tvm
    from tvm import te

    source = te.placeholder([int(np.prod(SHAPE))], "float32", name="source")
    scaled = te.compute(source.shape, lambda i: source[i] * 2 - 1, name="scaled")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([source, scaled]))
    (loop,) = schedule.get_loops(schedule.get_sblock("scaled"))
    blocks, threads = schedule.split(loop, [None, 256])
    schedule.bind(blocks, "blockIdx.x")
    schedule.bind(threads, "threadIdx.x")
    return tvm.compile(schedule.mod, target={"kind": "cuda", "arch": architecture})


# %%
if has("tvm", "cuda-source"):
    cuda_source = build_cuda_kernel("sm_75").mod.imports[0].inspect_source("cuda")
    show(cuda_source[cuda_source.rindex('extern "C"') :].strip())

# %%
if has("tvm-cuda", "tvm-on-gpu"):
    import tvm

    cuda_kernel = build_cuda_kernel("sm_{}{}".format(*torch.cuda.get_device_capability()))
    host = np.random.default_rng(0).random(SHAPE, np.float32).ravel()
    resident, answer = torch.from_numpy(host).cuda(), torch.empty(host.size, device="cuda")

    def run_on(tensor):  # TVM and torch both use CUDA's default stream, so their work stays in order
        cuda_kernel(tensor, tvm.runtime.from_dlpack(answer))
        return answer

    ways = {
        "copy from the host": lambda: run_on(tvm.runtime.tensor(host, tvm.cuda())),
        "share on the GPU": lambda: run_on(tvm.runtime.from_dlpack(resident)),
    }
    show(
        tc.compare(ways).chart("What does the hand-over cost on a GPU, kernel included?"),
        tc.claim("The result is the CPU's.", np.allclose(answer.cpu(), host * 2 - 1, atol=1e-6)),
        tc.claim(
            "TVM uses torch's GPU memory.", tc.shares_memory(tvm.runtime.from_dlpack(resident), resident)
        ),
    )

# %% [markdown]
# If your torch code uses a stream of its own (lesson 08), synchronise before and after the TVM call.
#
# ## Exercises
#
# **1. Apply.** Return any writable NumPy array as a TVM tensor: shared where TVM allows it, and copied where it does not. This always copies:
#
# ```python
# tvm.runtime.tensor(array)
# ```


# %%
def hand_over(array):
    return ...


show(check("hand_over", hand_over))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Look at `array.ctypes.data % 64`, and at `array.flags.c_contiguous`, which says that the rows follow each other with no gaps.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def hand_over(array):
#     if array.ctypes.data % 64 == 0 and array.flags.c_contiguous:
#         return tvm.runtime.from_dlpack(array)
#     return tvm.runtime.tensor(array)
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** A TVM result of shape `(height, width, channels)` goes on to a torch model that wants `(channels, height, width)`. Return that tensor with no copy. This copies:
#
# ```python
# torch.from_numpy(result.numpy()).permute(2, 0, 1)
# ```


# %%
def channels_first(result):
    return ...


show(check("channels_first", channels_first))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Torch has a `from_dlpack` too, and `permute` makes a view.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def channels_first(result):
#     return torch.from_dlpack(result).permute(2, 0, 1)
# ```
#
# </details>

# %% [markdown]
# ## Going further: why were ten iterations slower than a hundred?
#
# The reply noticed that its route looked worse when averaged over ten calls than over a hundred. We recorded the first hundred calls that this lesson made to it.

# %%
if has("tvm", "first-calls"):
    spans = {"the first call": 1, "the first 10": 10, "the first 100": 100}
    means = {name: first_calls[:n].mean() for name, n in spans.items()}
    show(
        Table(["Mean time of", "One call"], [(name, duration(mean)) for name, mean in means.items()]),
        tc.claim(
            "Ten calls look slower than a hundred.",
            means["the first 10"] > means["the first 100"],
            timed=True,
        ),
    )

# %% [markdown]
# The first call pays for one-off set-up, and a short average spreads that over fewer calls. Warm up first, as in lesson 01.
#
# ## Recap
#
# - `tvm.runtime.tensor` and `.numpy()` copy. `from_dlpack` shares, in both directions, and keeps the owner alive.
# - TVM shares only contiguous, writable data at a multiple of 64 bytes. Allocate it that way, and fill it in place.
# - Do not go round the check by passing NumPy arrays straight to a kernel.
#
# ## The fix to paste

# %%
import numpy as np


def aligned_empty(shape, dtype):
    spare = np.empty(int(np.prod(shape)) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer=spare, offset=-spare.ctypes.data % 64)


inputs = aligned_empty((720, 1280, 3), np.float32)  # once; then fill it in place for each frame
# In:  tensor = tvm.runtime.from_dlpack(inputs)
# Out: array = np.from_dlpack(result)

# %%
free_memory(globals())
