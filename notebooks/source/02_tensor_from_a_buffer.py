# %% [markdown]
# # 02 · Build a tensor from a buffer
#
# A file reader hands you a million numbers, and turning them into a tensor takes far longer than reading them did. You will find out where that time goes, and get the same tensor without touching a single value.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included.

# %%
import array
import warnings

import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, duration, free_memory, has, show, size, slider
from tensor_clinic.course import gpu, reports, samples, sketches

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# ## The report
#
# In October 2020, someone on the PyTorch forum had a native file reader that filled a **buffer** in 2 ms. A buffer is a block of raw bytes that a Python object lets other code use in place: `bytes`, `array.array` and NumPy arrays all offer one.
#
# `torch.tensor(buffer)` then took 90 seconds. Their best route, through NumPy, took 0.7 s, and they believed that NumPy was making a copy. Three questions were left open:
#
# 1. Can the bytes go straight into a tensor?
# 2. Does the route through torch's `Storage` leak memory?
# 3. Can a tensor use memory that C allocated, and free it afterwards?
#
# The report gives no size, so we use a file of one million random `float32` values, made on the spot.

# %% tags=["gpu"]
COUNT = 1_000_000
path = samples.float_file(COUNT)
buffer = array.array("f", bytes(4 * COUNT))  # "f" means float32


def read_file():
    with open(path, "rb") as file:
        file.readinto(buffer)


read_file()
print(f"{len(buffer):,} values in {size(memoryview(buffer).nbytes)}")

# %% [markdown]
# Here are the four routes from the report. A **storage** is the block of memory behind a tensor, and `set_` points a tensor at one. Torch has since deprecated `FloatStorage`, so we silence its warning. The report also timed a TorchVision loader, which we only quote.

# %%
warnings.filterwarnings("ignore", "TypedStorage is deprecated")


def routes(buffer):
    return {
        "torch.tensor": lambda: torch.tensor(buffer),
        "FloatStorage + set_": lambda: torch.empty(0).set_(torch.FloatStorage(buffer)),
        "from_buffer + set_": lambda: torch.empty(0).set_(torch.FloatStorage.from_buffer(buffer, "native")),
        "via NumPy": lambda: torch.from_numpy(np.asarray(buffer)),
    }


# %% [markdown]
# **Predict.** If the buffer were ten times longer, which of the four would take ten times as long?
#
# <details><summary>Show the answer</summary>
#
# The first three. The route through NumPy takes the same time at any size, because it never reads the values.
#
# </details>

# %% [markdown]
# ## Reproduce it
#
# `tc.compare` checks that all four give the same tensor, then times them. The two panels have their own scales, so compare their shapes.

# %%
result = tc.compare(routes(buffer))
here = result.seconds | tc.compare({"the file read alone": read_file}, budget=0.2).seconds
slow = ["torch.tensor", "FloatStorage + set_"]
gain = result.speedup("via NumPy", over="torch.tensor")
show(
    reports.beside("buffer", "How long does each route to a tensor take?", here, slow=slow),
    tc.claim("Going through NumPy is at least 10,000× faster than `torch.tensor`.", gain.at_least(10_000)),
)

# %% [markdown]
# The four routes come in the same order as in the report. One thing differs: here the NumPy route costs much less than reading the file, and there it cost much more. We will come back to that.
#
# ## Find the cause
#
# How a cost grows tells you what kind of work it is. We time the same routes on shorter buffers.

# %%
sizes = [100, 1_000, 10_000, 100_000, 1_000_000]
growth = tc.sweep(lambda n: routes(buffer[:n]), sizes, label="values in the buffer")
show(growth.chart("Which routes get slower as the buffer grows?", slow=slow))

# %% [markdown]
# There are three kinds of line. Two climb together at the top. One stays low until the buffer is large, then climbs too. One is flat. They are the three things that a conversion can do:

# %%
show(sketches.buffer_routes())

# %% [markdown]
# That is a theory so far. Two measurements can test it. `tracemalloc` reports how much memory Python objects take up, and `tc.shares_memory` compares addresses.

# %%
import tracemalloc


def python_bytes(fn):
    tracemalloc.start()
    fn()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


peak = {name: python_bytes(fn) for name, fn in routes(buffer).items()}
shares = {name: tc.shares_memory(fn(), buffer) for name, fn in routes(buffer).items()}
rows = [(name, size(peak[name]), shares[name]) for name in peak]
show(
    Table(["Route", "Python objects, at the peak", "Shares the buffer"], rows),
    tc.claim(
        "`torch.tensor` holds a 24-byte Python float for each value.", peak["torch.tensor"] > 23 * COUNT
    ),
    tc.claim("The NumPy route shares the buffer.", shares["via NumPy"]),
)

# %% [markdown]
# `torch.tensor` treats the buffer as it would a list. It asks for each value as a Python float, keeps them all, and then writes them into the tensor. We call that a **walk**. `FloatStorage` does the same. `from_buffer` makes no Python objects and shares nothing: it copies in bulk.
#
# So the answer to the first question is yes, and no copy is needed at all. For a standard buffer NumPy shares the bytes, and `torch.from_numpy` shares them again. That leaves the report's 0.7 s unexplained: we do not have their reader, and cannot tell what it returned.
#
# Would torch's own profiler have found this? `tc.count_ops` runs it, and lists the **operators**, torch's basic operations, that were called.

# %%
ops = tc.count_ops(lambda: torch.tensor(buffer))
seen = sum(ops.seconds.values())
show(
    ops, f"The operators account for {duration(seen)} of a call that takes {duration(here['torch.tensor'])}."
)

# %% [markdown]
# The walk happens outside any operator, so the profiler misses nearly all of it. When a profile adds up to much less than the clock says, suspect a conversion.
#
# ## Fix it
#
# Readers return many kinds of buffer. Some know that they hold floats, and others are only bytes. `np.frombuffer` takes them all, once you say what the bytes mean. Here is the same file read in five ways. `ctypes` makes arrays for C code. An `mmap` maps the file into memory, and `ACCESS_COPY` keeps our writes from reaching the disk.

# %% tags=["gpu"]
import ctypes
import mmap

with open(path, "rb") as file:
    sources = {
        "array": buffer,
        "bytes": file.read(),
        "memoryview": memoryview(bytearray(path.read_bytes())),
        "mmap": mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY),
        "ctypes": (ctypes.c_float * COUNT).from_buffer_copy(path.read_bytes()),
    }


def tensor_from_buffer(buffer, dtype):
    values = np.frombuffer(buffer, dtype)  # shares the bytes
    if not values.flags.writeable or not values.flags.aligned:
        values = values.copy()  # torch could not use them safely
    return torch.from_numpy(values)


# %%
fixes = {
    name: lambda source=source: tensor_from_buffer(source, np.float32) for name, source in sources.items()
}
fixed = tc.compare({"torch.tensor(array)": lambda: torch.tensor(buffer), **fixes})
copied = [name for name, fn in fixes.items() if not tc.shares_memory(fn(), sources[name])]
most = max(python_bytes(fn) for name, fn in fixes.items() if name not in copied)
show(
    fixed.chart("Does the fix work for every kind of buffer?"),
    tc.claim("Only `bytes` is copied.", copied == ["bytes"]),
    tc.claim("The other four make next to no Python objects.", most < 100_000, seen=f"{size(most)} at most"),
)

# %% [markdown]
# The walk is gone for all five. `bytes` must never change, and torch has no read-only tensors, so it gets one bulk copy. To avoid even that, read into a `bytearray` with `readinto`. The `mmap` looks free because it is lazy: the file is read later, when you first touch the values.
#
# ### A list of arrays
#
# The same walk hides in a much more common line. Separate arrays cannot be shared as one tensor, so the best you can do is copy each in bulk. Torch warns about this case, and we silence that to time it.

# %%
warnings.filterwarnings("ignore", "Creating a tensor from a list of numpy")
rows = list(np.asarray(buffer).reshape(100, -1))
stacked = tc.compare(
    {
        "torch.tensor(rows)": lambda: torch.tensor(rows),
        "np.stack first": lambda: torch.from_numpy(np.stack(rows)),
    },
    budget=2,
)
show(
    stacked,
    tc.claim("Stacking first is at least 50× faster.", stacked.speedup("np.stack first").at_least(50)),
)

# %% [markdown]
# ## When the fix is wrong
#
# **When the buffer will be used again.** A shared tensor is the same memory under another name. If the reader refills its buffer, your tensor changes. Call `.clone()` on what you need to keep.

# %%
small = array.array("f", [1, 2, 3])
shared = tensor_from_buffer(small, np.float32)
kept = shared.clone()
small[0] = 99
print("shared:", shared, " cloned:", kept)

# %% [markdown]
# **When the dtype is wrong.** Sharing reinterprets bytes, and never converts values. `torch.asarray` is the trap here: it reads a plain buffer, such as an `array.array`, as `float32` unless told otherwise, whatever the buffer says it holds. `np.asarray` asks the buffer.

# %%
doubles = array.array("d", [1, 2, 3])  # "d" means float64
print("torch.asarray:", torch.asarray(doubles))
print("via NumPy:    ", torch.from_numpy(np.asarray(doubles)))

# %% [markdown]
# **When nothing locks the buffer.** `torch.frombuffer` shares in one call, so why go through NumPy? Because NumPy locks the buffer. Without a lock, the buffer can be resized or closed, and the tensor then points at memory that is gone. We try it in a **child process**, a second Python that `tc.isolated` starts, so that this notebook survives.


# %%
def read_after_close(share):
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    tensor = share(mapped)
    try:
        mapped.close()
    except BufferError as error:
        return f"close() was refused: {error}"
    return tensor[-1].item()


unlocked = tc.isolated(lambda: read_after_close(lambda mapped: torch.frombuffer(mapped, dtype=torch.float32)))
show(
    "torch.frombuffer:",
    unlocked,
    "via NumPy: " + read_after_close(lambda mapped: tensor_from_buffer(mapped, np.float32)),
)

# %% [markdown]
# ## On a GPU
#
# Torch keeps GPU tensors in memory of their own, so one copy is needed. The aim is to make it the only one. Asking `torch.tensor` for a GPU tensor still walks the buffer first. Sharing the buffer and then calling `.to` does not. Lesson 08 explains **pinned** memory, which saves a hidden copy inside the driver if the file is read straight into it.

# %%
if has("gpu", "buffer-to-gpu"):
    device = gpu.device()
    uploads = {
        "torch.tensor(device=...)": lambda: torch.tensor(buffer, device=device),
        "share, then .to": lambda: tensor_from_buffer(buffer, np.float32).to(device),
    }
    if has("cuda"):
        pinned = torch.empty(COUNT, pin_memory=True)
        with open(path, "rb") as file:
            file.readinto(pinned.numpy())
        uploads["from pinned memory"] = lambda: pinned.to(device)
    sent = tc.compare(uploads)
    same = np.array_equal(uploads["share, then .to"]().cpu(), buffer)
    show(
        sent.chart("How long does the buffer take to reach the GPU?"),
        tc.claim("The values are the CPU's.", same),
        tc.claim("Sharing first is at least 20× faster.", sent.speedup("share, then .to").at_least(20)),
    )

# %% [markdown]
# In code that reads many files, allocate the pinned tensor once.
#
# ## Exercises
#
# **1. Apply.** A `bytearray` holds a header of `header` bytes, then 16-bit audio samples. Return the samples as an `int16` tensor that shares the buffer and locks it. This gives the right values, slowly:
#
# ```python
# torch.tensor(array.array("h", raw[header:]), dtype=torch.int16)
# ```


# %%
def audio_samples(raw, header):
    return ...


show(check("audio_samples", audio_samples))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Slicing a `bytearray` copies it. `np.frombuffer` has an `offset` argument.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def audio_samples(raw, header):
#     return torch.from_numpy(np.frombuffer(raw, np.int16, offset=header))
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** A laser scanner fills a `bytearray` with records of four `float32` values: x, y, z and brightness. Return the positions as an `(n, 3)` tensor, again with no copy.
#
# ```python
# torch.tensor([record[:3] for record in struct.iter_unpack("4f", raw)])
# ```


# %%
def positions(raw):
    return ...


show(check("positions", positions))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Share all four columns first. Reshaping and slicing an array copy nothing.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def positions(raw):
#     records = np.frombuffer(raw, np.float32).reshape(-1, 4)
#     return torch.from_numpy(records[:, :3])
# ```
#
# </details>

# %% [markdown]
# ## Going further
#
# ### When does it matter?
#
# Drag the slider to find the size below which a walk does no harm. The slider appears when you run the cell.


# %%
def at_size(count):
    timed = tc.compare(routes(array.array("f", bytes(4 * count))), budget=0.3)
    return timed.chart(f"How long does each route take for {count:,} values?", slow=slow)


slider(at_size, "Values", [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000], start=10)

# %% [markdown]
# ### Does the storage route leak?
#
# A leak would make the process grow by 4 MB on every call. To be sure that our meter can see one, we also run the route while keeping every result.

# %%
import psutil


def growth_over(calls, fn):
    before = psutil.Process().memory_info().rss
    for _ in range(calls):
        fn()
    return max(0, psutil.Process().memory_info().rss - before)


storage_route, hoard = routes(buffer)["from_buffer + set_"], []
dropped = growth_over(1000, storage_route)
hoarded = growth_over(50, lambda: hoard.append(storage_route()))
hoard.clear()
show(
    Table(["Results", "The process grew by"], [("1,000 dropped", size(dropped)), ("50 kept", size(hoarded))]),
    tc.claim("It does not leak: 1,000 dropped results take less room than 50 kept ones.", dropped < hoarded),
)

# %% [markdown]
# The storage is freed with the last tensor that uses it. The route is still not worth taking: it copies, and it is deprecated.
#
# ### A tensor over memory that C allocated
#
# In C++, `torch::from_blob` takes a pointer and a function that frees it. Python can do the same. Wrap the address in a ctypes array, and have `weakref.finalize` call `free` when that wrapper dies. The tensor keeps the wrapper alive, and so does every view of the tensor.

# %%
import weakref


def tensor_from_pointer(address, count, free):
    block = (ctypes.c_float * count).from_address(address)
    weakref.finalize(block, free, address).atexit = False  # at exit, a tensor may still be in use
    return torch.from_numpy(np.frombuffer(block, np.float32))


# %% [markdown]
# We test it on real memory from C's `malloc`, and count the calls to `free`. The two `argtypes` lines matter: without them ctypes would cut a 64-bit address down to an `int`.

# %%
import sys

libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
libc.free.argtypes, libc.free.restype = [ctypes.c_void_p], None
freed = []


def counting_free(address):
    freed.append(address)
    libc.free(address)


# %%
tensor = tensor_from_pointer(libc.malloc(4 * 1000), 1000, counting_free).fill_(1)
tail = tensor[-10:]
counts = [len(freed)]
del tensor
counts.append(len(freed))
del tail
counts.append(len(freed))
alive = ["the tensor and a view", "only the view", "nothing"]
show(
    Table(["Still alive", "Calls to free"], list(zip(alive, counts, strict=True))),
    tc.claim("The memory is freed exactly once, after its last user has gone.", counts == [0, 0, 1]),
)

# %% [markdown]
# ## Recap
#
# - A conversion walks, copies or shares. Time it at two sizes, or compare addresses, to learn which.
# - `torch.tensor` walks a plain buffer or a list of arrays. NumPy shares the first, and copies the second in bulk.
# - A shared tensor changes when its buffer does. Clone what you keep.
#
# ## The fix to paste

# %%
import numpy as np
import torch


def tensor_from_buffer(buffer, dtype):
    values = np.frombuffer(buffer, dtype)  # shares the bytes
    if not values.flags.writeable or not values.flags.aligned:
        values = values.copy()  # torch could not use them safely
    return torch.from_numpy(values)


print(tensor_from_buffer(bytearray(12), np.float32))

# %%
free_memory(globals())
