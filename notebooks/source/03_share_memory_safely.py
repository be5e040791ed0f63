# %% [markdown]
# # 03 · Share memory safely
#
# Sharing memory is the fastest conversion there is, and on ordinary input it can give garbage, corrupt a gradient or kill Python. You will learn to read an array's layout, see which constructors share, watch six failures happen, and get helpers that guard against five of them.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included.

# %%
import array
import mmap
import warnings

import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, constructors, free_memory, samples, show, sketches

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# ## Owner, buffer and view
#
# Three things are involved in every share. An **owner** allocated some bytes, and will free them. Those bytes are the **buffer**. A **view** is an array or tensor that points into the buffer and says how to read it.

# %%
show(sketches.ownership())

# %% [markdown]
# A view finds its values with a start address and **strides**: for each axis, the number of bytes from one element to the next. Slicing, transposing and flipping change only those numbers and the shape.

# %%
block = np.arange(10, 22, dtype=np.int32)  # 4 bytes a value
grid = block.reshape(3, 4)
views = {"grid": grid, "grid.T": grid.T, "grid[:, ::2]": grid[:, ::2], "grid[::-1]": grid[::-1]}
rows = [(name, v.shape, v.strides, v.ctypes.data - block.ctypes.data) for name, v in views.items()]
show(
    sketches.views("At which index does each view find each value?", block, views),
    Table(["View", "Shape", "Strides, in bytes", "Starts at byte"], rows),
)

# %% [markdown]
# Only `grid` is **contiguous**: read row by row, it goes through memory in order with no gaps. `grid[::-1]` starts at the last row and steps backwards, with a negative stride. NumPy can describe all four. Torch can describe all but that last one. The TVM compiler (lesson 07) accepts only `grid`.
#
# ## Who shares, who copies?
#
# A conversion can **share** the bytes, **copy** them in bulk, **walk** them one Python object at a time, or **refuse**. The table below is made by running each pair and watching what happens. **Garble** means that it returned other values without complaint. One source is **big-endian**, as many instruments and file formats are: each number's bytes come in the reverse of this machine's order.
#
# **Predict.** What does `torch.asarray` do with an `array.array` of `float64` values?
#
# <details><summary>Show the answer</summary>
#
# It garbles them. It reads a plain buffer as `float32` unless you give it a dtype. Only a NumPy array keeps its own.
#
# </details>

# %%
values = np.arange(20_000.0)
sources = {
    "NumPy array": values,
    "flipped array": values[::-1],
    "big-endian array": values.astype(">f8"),
    "read-only array": np.frombuffer(values.tobytes()),
    "array.array of float64": array.array("d", values),
    "list of floats": values.tolist(),
    "list of arrays": list(values.reshape(2, -1)),
}
makers = {
    "torch.tensor": torch.tensor,
    "torch.as_tensor": torch.as_tensor,
    "torch.from_numpy": torch.from_numpy,
    "torch.asarray": torch.asarray,
    "np.asarray": np.asarray,
    "tc.to_tensor": tc.to_tensor,
}
seen = {name: [constructors.observe(make, s) for make in makers.values()] for name, s in sources.items()}
show(Table(["Source", *makers], [(name, *row) for name, row in seen.items()]))

# %% [markdown]
# No torch column is right for every row, and a share of the read-only array is a trap, as you will see. The last column is this course's conversion, which shares when that is safe and otherwise makes one bulk copy. Only a list of floats must be walked, since its values are Python objects to begin with.
#
# For an object of your own, `tc.explain` gives the reasons, and runs nothing risky.

# %%
show(tc.explain(grid[::-1]))

# %% [markdown]
# ## Six ways that sharing hurts
#
# ### 1. A write shows up on both sides
#
# This is what sharing means, so no helper can guard against it. If you will change one side and still need the other, ask for a copy.

# %%
for copy in (None, True):
    readings = np.array([1.0, 2.0, 3.0])
    tc.to_tensor(readings, copy=copy).mul_(10)
    print(f"copy={copy}: the array is now {readings}")

# %% [markdown]
# ### 2. The bytes are read as something else
#
# Bytes do not say what they mean. `torch.frombuffer` takes your word for the dtype, and knows nothing of big-endian data.

# %%
from_instrument = np.array([1, 2, 3], ">i4")
print("torch.frombuffer:", torch.frombuffer(from_instrument, dtype=torch.int32).tolist())
print("tc.to_tensor:    ", tc.to_tensor(from_instrument).tolist())

# %% [markdown]
# Where the bytes carry no type at all, `dtype` could mean “read them as this” or “cast each byte to this”, so `to_tensor` asks which.

# %%
try:
    tc.to_tensor(bytearray(8), dtype=torch.float32)
except ValueError as error:
    print(error)

# %% [markdown]
# ### 3. The owner takes the memory away
#
# A view must keep its owner alive, and must also **lock** it against being resized or closed. `torch.frombuffer` does only the first. What can crash runs in a child process, so this notebook survives.


# %%
def use_after_resize(convert):
    raw = bytearray(50_000_000)
    tensor = convert(raw)
    try:
        raw.clear()  # gives the memory back
    except BufferError as error:
        return f"clear() was refused: {error}"
    return tensor[-1].item()


unlocked = tc.isolated(lambda: use_after_resize(lambda raw: torch.frombuffer(raw, dtype=torch.uint8)))
show("torch.frombuffer:", unlocked, f"tc.to_tensor: {use_after_resize(tc.to_tensor)}")

# %% [markdown]
# ### 4. The memory is read-only
#
# Torch has no read-only tensors. It warns once, which we silence here, and then lets you write. If the memory is a file that was mapped for reading, the system stops the process.

# %%
path = samples.float_file(1000)


def write_to_mapped_file(convert):
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.float32)
        return convert(mapped).zero_()[:3].tolist()


written = tc.isolated(lambda: write_to_mapped_file(torch.from_numpy))
show("torch.from_numpy:", written, f"tc.to_tensor: {write_to_mapped_file(tc.to_tensor)}, in a copy")

# %% [markdown]
# If the file is too large to copy and you will never write, pass `allow_readonly=True`.
#
# ### 5. The layout cannot be described
#
# `torch.from_numpy` refuses a flipped array with an exception. `torch.from_dlpack`, the route meant to work between any two libraries, has been known to do worse. An abort in the child below is that bug; an error message means that your torch has mended it.


# %%
def through_dlpack():
    try:
        return torch.from_dlpack(np.arange(4)[::-1]).tolist()
    except (RuntimeError, ValueError, BufferError) as error:
        return str(error)


show("torch.from_dlpack:", tc.isolated(through_dlpack), f"tc.to_tensor: {tc.to_tensor(np.arange(4)[::-1])}")

# %% [markdown]
# ### 6. A write from NumPy changes a gradient
#
# To work out a gradient, torch keeps the values that went into each step. It raises an error if torch code changes them in the meantime, but it cannot see NumPy do so. The gradient of x² at 3 is 6.


# %%
def gradient(convert):
    x = torch.tensor([3.0], requires_grad=True)
    square = x * x
    try:
        convert(x)[0] = 100  # say, scaling the values for a plot
    except ValueError as error:
        print("the write was refused:", error)
    square.backward()
    return x.grad.item()


unsafe, safe = gradient(lambda x: x.detach().numpy()), gradient(tc.to_numpy)
show(
    tc.claim(f"After a write through `.detach().numpy()`, the gradient is wrong: {unsafe:g}.", unsafe != 6),
    tc.claim(f"`tc.to_numpy` shares read-only, and the gradient stays {safe:g}.", safe == 6),
)

# %% [markdown]
# ## What does safety cost?
#
# The checks look only at the view's description, and never at the values. So they take the same time at any size.


# %%
def conversions(n):
    data = np.ones(n, np.float32)
    return {
        "torch.tensor": lambda: torch.tensor(data),
        "tc.to_tensor": lambda: tc.to_tensor(data),
        "torch.from_numpy": lambda: torch.from_numpy(data),
    }


cost = tc.sweep(conversions, [100, 10_000, 1_000_000, 10_000_000], label="values")
gain = cost[10_000_000].speedup("tc.to_tensor")
show(
    cost.chart("Is the safe conversion still a share?"),
    tc.claim("On ten million values it is at least 100× faster than a copy.", gain.at_least(100)),
)

# %% [markdown]
# Where a copy would be a bug, pass `copy=False`: you then get a share, or an error that says why not. `tc.to_numpy` and `tc.to_tvm` work in the same way, and all three also take pandas, PIL and Arrow objects.
#
# ## Exercises
#
# **1. Apply.** Without the helpers, turn a writable NumPy array of numbers into a tensor. Copy it if it has a negative stride or the other byte order, and otherwise share it. (The fix to paste covers the rarer cases.) This always walks:
#
# ```python
# torch.tensor(array.tolist())
# ```


# %%
def safe_tensor(array):
    return ...


show(check("safe_tensor", safe_tensor))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Look at `array.strides` and `array.dtype.isnative`. `array.dtype.newbyteorder("=")` is the same dtype in this machine's order. Torch can share a transposed array.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def safe_tensor(array):
#     if not array.dtype.isnative or any(stride < 0 for stride in array.strides):
#         array = np.array(array, array.dtype.newbyteorder("="), order="C")
#     return torch.from_numpy(array)
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** Strides can also make a view that is larger than its buffer. Return every run of `width` values in the 1-D tensor `signal`, one run a row, with no copy.
#
# ```python
# torch.stack([signal[i : i + width] for i in range(len(signal) - width + 1)])
# ```


# %%
def windows(signal, width):
    return ...


show(check("windows", windows))

# %% [markdown]
# <details><summary>Hint</summary>
#
# A step along a row and a step down to the next row both move one value on. `unfold` builds such a view.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def windows(signal, width):
#     return signal.unfold(0, width, 1)
# ```
#
# </details>

# %% [markdown]
# ## Recap
#
# - A view is an address, a shape, a dtype and strides. Sharing is safe when the other library can honour all four.
# - The owner must stay alive and locked, and read-only memory must stay unwritten. Going through NumPy gives you the lock.
# - When in doubt, make one bulk copy. It is the walk that is slow.
#
# ## The fix to paste

# %%
import numpy as np
import torch


def share_or_copy(array):
    steps_fit = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    if not (steps_fit and array.dtype.isnative and array.flags.writeable and array.flags.aligned):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")  # one copy mends them all
    return torch.from_numpy(array)


print(share_or_copy(np.arange(4)[::-1]))

# %%
free_memory(globals())
