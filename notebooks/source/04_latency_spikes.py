# %% [markdown]
# # 04 · Find the cause of latency spikes
#
# A video loop converts each frame to a tensor. Most frames are quick, and some take several times as long, for no reason you can see. You will learn to tell the causes of such spikes apart, switch one of them on and off at will, and remove it.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included.

# %%
import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, free_memory, has, show, size
from tensor_clinic.course import gpu, pictures, reports, samples, sketches, traces

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# The sample is a 1080p clip that the course drew itself. To use your own video, put its path here. The text describes the sample, so expect some claims to differ at other sizes.

# %% tags=["gpu"]
VIDEO = None  # or a path, such as "holiday.mp4"

read_frame = samples.frame_reader(VIDEO)  # each call has OpenCV decode the next frame
frame = read_frame()
show(pictures.frame(frame), f"shape {frame.shape}, dtype {frame.dtype}, {size(frame.nbytes)}")

# %% [markdown]
# ## The report
#
# In the PyTorch forum thread *torch.Tensor() sometimes (inconsistently) slow*, a loop reads 1,000 frames with OpenCV, copies each with `np.copy`, and times only `torch.Tensor(frame)`. That usually took 25 ms, with spikes to 90 ms on different frames in each run. Some runs had almost none, and dropping the `np.copy` seemed to make them rarer.
#
# The poster expected the tensor to share the frame's memory. The one reply shows that it does not, and that `torch.from_numpy` does. Nobody explained the spikes.
#
# **Predict.** `torch.Tensor` always returns `float32`. How much new memory does it need for one frame?
#
# <details><summary>Show the answer</summary>
#
# Four times the frame's size, since each 1-byte value becomes 4 bytes. That is 24.9 MB at 1080p, on every call.
#
# </details>

# %%
floats = frame.astype(np.float32)
forms = {
    "torch.Tensor(frame)": (torch.Tensor, frame),
    "torch.from_numpy(frame)": (torch.from_numpy, frame),
    "torch.Tensor(float32 frame)": (torch.Tensor, floats),
}
rows = []
for name, (convert, source) in forms.items():
    allocated = tc.count_ops(lambda convert=convert, source=source: convert(source)).allocated_bytes
    rows.append((name, convert(source).dtype, tc.shares_memory(convert(source), source), size(allocated)))
show(Table(["Call", "Gives", "Shares memory", "Allocates"], rows))

# %% [markdown]
# So the reply is right for this frame, but the cast is what makes the copy: given `float32`, `torch.Tensor` shares too. And `from_numpy` alone is no fix, because a model still needs floats.
#
# ## Reproduce it
#
# Here is the poster's loop, with and without the extra copy, on this machine's own settings. `tc.trace` runs `setup` untimed, then times one call on its result. **p50** is the time of the usual frame, and **p99** the time that 99 frames in 100 stay under.
#
# Under the times we draw a count. A process gets memory from the operating system in **pages**, usually of 4 kB. A new page is only a promise. The first write to it causes a **page fault**: the program stops while the system finds a real page and fills it with zeros.

# %%
as_reported = tc.trace(torch.Tensor, setup=lambda: np.copy(read_frame()), calls=1000)
no_copy = tc.trace(torch.Tensor, setup=read_frame, calls=1000)
defaults = {"with np.copy, as reported": as_reported, "without np.copy": no_copy}
show(
    traces.chart("Which frames are slow here? (spikes orange, warm-up grey)", defaults),
    traces.table(defaults),
)

# %%
here = {"usual frame": as_reported.p50, "slowest frames": as_reported.warm("seconds").max()}
show(reports.beside("spikes", "How far above the usual time are the spikes?", here, slow=["slowest frames"]))

# %% [markdown]
# What you see depends on your machine, and can change from run to run, as it did for the poster. In the chart of frames, read each time together with the fault count under it:
#
# | A slow frame that has | is called | because |
# |---|---|---|
# | thousands of page faults under it | `fresh-pages` | it wrote to memory that was new to the process |
# | time spent waiting for a CPU | `preempted` | the system ran something else, such as the video decoder's threads |
# | neither | `unexplained` | no counter here accounts for it; a virtual machine's neighbours are one cause |
#
# The table under that chart counts each kind in its last column. On today's default settings there are often no faults at all once the first few frames are past. To study them, we have to bring them about.
#
# ## Find the cause
#
# Between torch and the system stands the **allocator**, which hands out memory and decides what to do with memory that is freed.

# %%
show(sketches.page_routes())

# %% [markdown]
# If that is the cause, then changing only the allocator's mind should turn the spikes on and off. Linux's allocator has two thresholds for this. Blocks larger than the *mmap threshold* come straight from the system and go straight back. Spare memory beyond the *trim threshold* goes back as well. Left alone, it adjusts both as the program runs.
#
# **This is a staged experiment.** We fix the thresholds by hand. They are read at start-up, so `tc.isolated` runs the same loop in a fresh process for each setting.

# %%
KEEPS = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**30}
SOMETIMES = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**17}
RETURNS = {"MALLOC_MMAP_THRESHOLD_": 2**17}


def under(setting, experiment):
    return tc.isolated(experiment, env=setting, timeout=900).value  # room for a large video


def posters_loop():
    read_frame = samples.frame_reader(VIDEO)
    return tc.trace(torch.Tensor, setup=lambda: np.copy(read_frame()), calls=120)


# %%
if has("glibc", "allocator-settings"):
    settings = {"keeps memory": KEEPS, "sometimes returns it": SOMETIMES, "always returns it": RETURNS}
    staged = {name: under(env, posters_loop) for name, env in settings.items()}
    kept, mixed, returned = staged.values()
    show(
        traces.chart("Staged: does the allocator decide which frames are slow?", staged), traces.table(staged)
    )

# %%
if has("glibc", "allocator-claims"):
    import mmap

    pages = 4 * frame.size // mmap.PAGESIZE
    faults = np.median(returned.warm("page_faults"))
    huge = "This system may use huge pages, each of which takes one fault for 2 MB."
    seen = f"{faults:,.0f} faults for {pages:,} pages"
    one_each = 0.9 * pages < faults < 1.1 * pages
    show(
        tc.claim(
            "Returned memory costs one fault for each page.", one_each, seen=seen, otherwise=huge, timed=True
        ),
        tc.claim("With kept memory, the usual frame has no faults.", np.median(kept.page_faults) == 0),
        tc.claim(
            "Returning it makes the usual frame at least twice as slow.",
            returned.p50 > 2 * kept.p50,
            timed=True,
        ),
        tc.claim("In between, the spikes come from fresh pages.", mixed.cause == "fresh-pages", timed=True),
    )

# %% [markdown]
# The middle panel looks like the report. The code and the frames are the same in all three, and the time follows the faults. On the right every frame pays, so the faults raise the whole line, and cannot explain the spikes above it.
#
# In the middle, memory goes back only when the freed block happens to lie at the end of the allocator's space. That depends on everything else the program has allocated, which is how one `np.copy` more or less could change the pattern, and why runs differ.
#
# This proves the mechanism here. We have not seen the poster's machine, where other causes may have added to it.
#
# ## Fix it
#
# If new memory is the cost, stop asking for it. Make one output tensor, and cast each frame into it. `from_numpy` shares the frame, and `copy_` casts as it writes.


# %%
def cast_into(frame, out):
    return out.copy_(torch.from_numpy(frame))  # allocates nothing


def candidates():
    read_frame = samples.frame_reader(VIDEO)
    first = read_frame()
    out = torch.empty(first.shape)
    variants = {
        "torch.Tensor": torch.Tensor,
        "from_numpy, then float": lambda frame: torch.from_numpy(frame).float(),
        "reuse one output": lambda frame: cast_into(frame, out),
    }
    assert all(torch.equal(fn(first), torch.Tensor(first)) for fn in variants.values())
    return {name: tc.trace(fn, setup=read_frame, calls=150) for name, fn in variants.items()}


# %% [markdown]
# We judge the fixes under the harshest setting, where the allocator returns everything.

# %%
if has("glibc", "fixes-under-pressure"):
    fixes = under(RETURNS, candidates)
    before, renamed, after = (t.warm("page_faults") for t in fixes.values())
    gone = "A reused output has no faults once warm, where `torch.Tensor` has them on every frame."
    seen = f"{after.sum():,.0f} faults in {len(after)} frames"
    gain = fixes["torch.Tensor"].p50 / fixes["reuse one output"].p50
    show(
        traces.chart("Staged: which fix removes the faults?", fixes),
        traces.table(fixes),
        tc.claim(
            "`from_numpy(frame).float()` still faults: it allocates just as much.",
            renamed.sum() > before.sum() / 2,
        ),
        tc.claim(gone, before.all() and not after.any(), seen=seen, timed=True),
        tc.claim("That at least halves the usual time.", gain > 2, seen=f"{gain:.1f}× faster", timed=True),
    )

# %% [markdown]
# With a reused output, the faults are gone. Judge such a fix by both p50 and p99. Any spikes that remain have another cause. If they are `preempted`, torch's threads are competing for the CPUs with the decoder's, or with another program.
#
# ## When the fix is wrong
#
# There is now only one output. If you keep frames, to make a batch or to compare with the last one, they all turn into the newest.

# %%
out = torch.empty(2)
history = [cast_into(np.array([n, n], np.uint8), out) for n in (1, 2, 3)]
print("one output: ", [t.tolist() for t in history])

batch = torch.empty(3, 2)
history = [cast_into(np.array([n, n], np.uint8), slot) for n, slot in zip((1, 2, 3), batch, strict=True)]
print("a slot each:", [t.tolist() for t in history])

# %% [markdown]
# Allocate as many slots as you keep frames, once, and go round them.
#
# ## On a GPU
#
# The same cure applies, with a twist. The decoder writes into reused **pinned** memory, which a GPU can read directly, and the cast happens on the GPU. An upload runs in the background, so its buffer cannot be refilled at once: a **ring** of two takes turns. Lesson 08 builds that ring and explains it.

# %%
if has("cuda", "ring-latency"):
    from tensor_clinic.recipes.gpu import PinnedRing

    device = gpu.device()
    ring = PinnedRing(frame.shape, device)
    decoded = read_frame(ring.slot()).copy()
    same = torch.equal(ring.send().float().cpu(), torch.Tensor(decoded))
    uploads = {
        "cast, then upload": tc.trace(lambda frame: torch.Tensor(frame).to(device), setup=read_frame),
        "pinned ring": tc.trace(lambda _: ring.send().float(), setup=lambda: read_frame(ring.slot())),
    }
    gain = uploads["cast, then upload"].p50 / uploads["pinned ring"].p50
    show(
        traces.chart("How long does each frame take to reach the GPU?", uploads),
        traces.table(uploads),
        tc.claim("The frame is the CPU's.", same),
        tc.claim("The ring at least halves the usual time.", gain > 2, seen=f"{gain:.1f}×", timed=True),
    )

# %% [markdown]
# Each time includes the wait for the GPU, so it is the delay until the frame is ready to use.
#
# ## Exercises
#
# **1. Apply.** Models usually want values from 0 to 1. Fill the `float32` tensor `out` with the NumPy `frame` divided by 255, and return it, without allocating. This allocates two tensors the size of a frame:
#
# ```python
# out[...] = torch.Tensor(frame) / 255
# ```


# %%
def scale_into(frame, out):
    return ...


show(check("scale_into", scale_into))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Cast first, as `cast_into` does. Then use the in-place form of division.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def scale_into(frame, out):
#     return out.copy_(torch.from_numpy(frame)).div_(255)
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** A motion detector keeps a running average of past frames. Both arguments are `float32` tensors. Update `background` in place and return it, without allocating or changing `frame`. This allocates three tensors:
#
# ```python
# background[...] = (1 - rate) * background + rate * frame
# ```


# %%
def update_background(background, frame, rate):
    return ...


show(check("update_background", update_background))

# %% [markdown]
# <details><summary>Hint</summary>
#
# `add_` takes an `alpha` that scales what it adds. Or look up `lerp_`.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def update_background(background, frame, rate):
#     return background.lerp_(frame, rate)
# ```
#
# </details>

# %% [markdown]
# ## Going further: when you cannot change the code
#
# Two settings help from outside. `KEEPS`, above, tells the allocator to hold on to memory. The process then stays as large as its peak, and blocks over 32 MB, such as a 4K frame of floats, are still returned. The other asks torch for **huge pages** of 2 MB, so that fresh memory takes far fewer faults.

# %%
if has("glibc", "huge-pages"):
    huge_pages = under(RETURNS | {"THP_MEM_ALLOC_ENABLE": 1}, posters_loop)
    fewer = np.median(huge_pages.page_faults) < faults / 4
    off = "Transparent huge pages may be switched off here, or already on for everything."
    show(
        traces.table(
            {"returns memory": returned, "returns it, huge pages": huge_pages, "keeps memory": kept}
        ),
        tc.claim("Huge pages remove most of the faults.", fewer, otherwise=off, timed=True),
    )

# %% [markdown]
# ## Recap
#
# - Time each call, and put a count under the times. An average hides spikes, and a time alone cannot name their cause.
# - A cast allocates. Whether that memory is cheap is up to the allocator, and can change from frame to frame.
# - Reuse the output, and keep one slot for each frame that you still need.
#
# ## The fix to paste

# %%
import numpy as np
import torch


def cast_into(frame, out):
    return out.copy_(torch.from_numpy(frame))  # allocates nothing


out = torch.empty(1080, 1920, 3)  # once, before the loop
for frame in np.zeros((2, 1080, 1920, 3), np.uint8):
    tensor = cast_into(frame, out)  # valid until the next frame

# %%
free_memory(globals())
