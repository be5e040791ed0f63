# %% [markdown]
# # 00 · Start here
#
# One line of tensor code can be a hundred thousand times slower than another line that gives the same answer. This course takes real reports from the forums of PyTorch and of TVM, a compiler for tensor code, makes each problem happen on your machine, proves its cause, and fixes it.
#
# You need Python and a little NumPy. This lesson takes about 15 minutes. Run a cell with **Shift+Enter**, or all of them with **Run → Run All Cells**.
#
# > **On Binder, your work is not kept.** It is discarded when you leave, or after about ten idle minutes. To keep a lesson, use **File → Download**, and drag the file into the file list next time. Binder is also short of memory, so starting a lesson can end the Python process (the *kernel*) of an earlier one. Its text and outputs stay, and **Run All Cells** brings it back.
#
# ## Find your lesson
#
# | What you see | Lesson |
# |---|---|
# | Timings that change from run to run, or seem too good | [01 · Time code without fooling yourself](01_measure.ipynb) |
# | `torch.tensor(data)` takes seconds | [02 · Build a tensor from a buffer](02_tensor_from_a_buffer.ipynb) |
# | A conversion gives garbage, a warning about strides or writability, or a crash | [03 · Share memory safely](03_share_memory_safely.ipynb) |
# | A video loop is fast on most frames and slow on some | [04 · Find the cause of latency spikes](04_latency_spikes.ipynb) |
# | A `for` loop is slower over a tensor than over a NumPy array | [05 · Replace a per-point loop](05_per_point_loop.ipynb) |
# | Code that is quick on a laptop crawls on a server or in Docker | [06 · Explain a cast that is slow only on the server](06_slow_on_the_server.ipynb) |
# | Handing an array to TVM takes as long as running the model | [07 · Hand arrays to TVM without a copy](07_tvm_without_a_copy.ipynb) |
# | A GPU is no faster, or `.item()` and `.cpu()` get the blame | [08 · Move data to a GPU](08_move_data_to_a_gpu.ipynb) |
# | A whole pipeline is slow, or its DataLoader workers misbehave | [09 · Take a video pipeline to the memory floor](09_video_pipeline.ipynb) |
# | Your own code is slow, and you do not know why | [10 · Diagnose your own code](10_diagnose_your_code.ipynb) |
# | You know the problem, or have an error message, and want the fix | [Recipe book](recipes.ipynb) |
#
# **New to this?** Read on, then take 01, 02 and 05. They hold the ideas that the others build on. Every lesson also runs on its own.
#
# ## Check your machine
#
# Every lesson starts with this cell. Libraries split large jobs among a **thread pool**, a team of workers that run at the same time. Some size that team by the CPUs they can see, which in a container such as Docker's may be many more than they may use. `tc.limit_threads()` sets that right, and lesson 06 shows why it matters.

# %%
import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, free_memory, needs, show, sketches

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# A few experiments need something that not every machine has. Where yours lacks it, the cell says so, and shows a recorded run if there is one.

# %%
show(needs.overview())

# %% [markdown]
# ## Tensors in ten minutes
#
# ### A tensor is a block of bytes with a label
#
# A **tensor** is PyTorch's word for what NumPy calls an array. Its values lie side by side in one block of memory. The label gives the **shape**, and the **dtype**: the type of every value, which fixes how many bytes each takes.

# %%
image = torch.zeros(1080, 1920, 3, dtype=torch.uint8)  # rows, columns, colours
rows = [(t.dtype, tuple(t.shape), t.element_size(), t.nbytes) for t in (image, image.float(), image.double())]
show(Table(["dtype", "Shape", "Bytes for one value", "Bytes in all"], rows))

# %% [markdown]
# Changing the dtype is called a **cast**. Every value gets new bytes, so a cast needs a new block.
#
# ### A view is a new label on the same bytes
#
# Slicing and reshaping usually make a **view**. Only the label is new, so a view costs the same at any size. Each blue box below shows the index at which a view finds the value above it.

# %%
block = np.arange(10, 22)
grid = block.reshape(3, 4)
views = {"grid": grid, "grid[1]": grid[1], "grid[:, 2]": grid[:, 2]}
show(sketches.views("Which values does each view use?", block, views))

# %% [markdown]
# Views work across libraries too. `torch.from_numpy` **shares** an array's bytes, and `torch.tensor` **copies** them.
#
# **Predict.** After the next cell writes to the array, which tensor shows the change?
#
# <details><summary>Show the answer</summary>
#
# Only the one from `torch.from_numpy`. It has no bytes of its own.
#
# </details>

# %%
array = np.array([1.0, 2.0, 3.0])
shared, copied = torch.from_numpy(array), torch.tensor(array)
array[0] = 99
print("from_numpy:", shared.tolist(), " tensor:", copied.tolist())

# %% [markdown]
# ### Every operation has a fixed cost
#
# Before torch adds anything, it checks its arguments, picks the right compiled routine, and makes a tensor for the result. It does so once for each call, however few values there are. Here are a thousand additions, made in a thousand calls and in one.

# %%
values = torch.arange(1000.0)
result = tc.compare(
    {
        "1,000 calls": lambda: torch.stack([value + 1 for value in values]),
        "one call": lambda: values + 1,
    }
)
show(
    result.chart("What does it cost to add 1 to 1,000 values?"),
    tc.claim("One call is at least 50× faster.", result.speedup("one call").at_least(50)),
)

# %% [markdown]
# The line under the chart is a **claim**. The text of these lessons was written on another machine, so it never tells you how fast yours is. Each statement about speed is tested as you run it, and says whether it holds here.
#
# ## Three questions for slow code
#
# - **How many calls?** Work done once for each value, in Python or in tiny operations, pays the fixed cost each time.
# - **How many bytes?** Each copy and each cast reads and writes the whole block, and new memory costs more than memory you already have.
# - **Who else wants the CPU?** Threads that wait for each other can cost far more than their work.

# %%
free_memory(globals())
