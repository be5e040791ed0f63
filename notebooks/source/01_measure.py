# %% [markdown]
# # 01 · Time code without fooling yourself
#
# Every later lesson rests on a measurement. Here you will watch a stopwatch mislead you in three ways, learn what to do about each, and find out how to tell when code is fast enough to leave alone.
#
# **In a hurry?** Go to [the fix to paste](#The-fix-to-paste). Otherwise allow about 25 minutes, one exercise included.

# %%
import time

import numba
import numpy as np
import torch

import tensor_clinic as tc
from tensor_clinic.course import Table, check, duration, free_memory, show, size

tc.limit_threads()  # one thread for each CPU that we may use
show(tc.machine())

# %% [markdown]
# ## The first call is different
#
# Our example turns temperatures from Celsius into Fahrenheit. One version uses NumPy. The other is a plain loop that **Numba** compiles to machine code.

# %%
celsius = np.random.default_rng(0).uniform(-30, 40, 1_000_000)


def with_numpy(celsius):
    return celsius * 1.8 + 32


@numba.njit
def with_numba(celsius):
    result = np.empty_like(celsius)
    for i in range(len(celsius)):
        result[i] = celsius[i] * 1.8 + 32
    return result


# %% [markdown]
# **Predict.** We time each version three times with a stopwatch. Which wins?
#
# <details><summary>Show the answer</summary>
#
# It depends on the call. Numba loses the first by a long way, because that is when it compiles the loop.
#
# </details>


# %%
def stopwatch(fn):
    start = time.perf_counter()
    fn(celsius)
    return time.perf_counter() - start


rows = [(fn.__name__, *(duration(stopwatch(fn)) for _ in range(3))) for fn in (with_numpy, with_numba)]
show(Table(["Version", "First call", "Second", "Third"], rows))

# %% [markdown]
# A first call may compile code, load a library, start threads or touch new memory. Calls made to get that out of the way are the **warm-up**. Report the first call apart: it matters to a script that runs once, and not to a server.
#
# ## No two calls take the same time
#
# `tc.trace` times each call on its own. It draws the warm-up in grey, and in orange any **spike**: a call that takes over twice as long as an ordinary one. Ignore the lower panel until lesson 04.

# %%
calls = tc.trace(lambda: with_numpy(celsius), calls=500)
show(
    calls.chart("How much does the time of one call vary?"),
    f"fastest {duration(calls.seconds.min())}, p50 {duration(calls.p50)}, "
    f"p99 {duration(calls.p99)}, slowest {duration(calls.seconds.max())}",
)

# %% [markdown]
# Noise is lopsided: another program can make a call much slower, and nothing makes it much faster. So quote the median, **p50**, which a few slow calls cannot move. If slow calls are what hurts, also quote **p99**, the time that 99 calls in 100 stay under.
#
# A machine's speed also drifts, so timing all of A and then all of B can invent a difference. `tc.compare` takes turns between its variants, and gives each ratio a **95% interval**: the range that the noise leaves open. To test it, we enter the same function twice.

# %%
result = tc.compare(
    {
        "NumPy": lambda: with_numpy(celsius),
        "NumPy again": lambda: with_numpy(celsius),
        "Numba": lambda: with_numba(celsius),
    }
)
twin = result.speedup("NumPy again", over="NumPy")
show(result, tc.claim("A function does not differ clearly from itself.", not twin.clear, timed=True))

# %% [markdown]
# The twins' times need not match to the last digit. A difference is called clear only when its whole interval lies more than 5% away from 1×.
#
# ## The faster version may be doing less
#
# The easiest way to win a benchmark is to skip some work. This version halves the bytes by dropping to `float32`. That may be a good trade, but it is a different answer, so `compare` refuses to time it.

# %%
single = celsius.astype(np.float32)
try:
    tc.compare({"float64": lambda: with_numpy(celsius), "float32": lambda: with_numpy(single)})
except tc.ResultsDiffer as error:
    print(error)

# %% [markdown]
# ## Count when you can
#
# A time says that code is slow. A count says why, and comes out the same on a busy machine. `tc.count_ops` lists torch's **operators**, its basic operations, and adds up the memory that they ask for. Methods that end in `_` work in place, and `out=` names a tensor to write the result into.

# %%
tensor = torch.from_numpy(celsius)
out = torch.empty_like(tensor)
fresh = tc.count_ops(lambda: tensor * 1.8 + 32)
reused = tc.count_ops(lambda: torch.mul(tensor, 1.8, out=out).add_(32))
rows = [("tensor * 1.8 + 32", fresh), ("torch.mul(..., out=out).add_(32)", reused)]
show(
    Table(["Code", "Operators", "Allocated"], [(c, ", ".join(n), size(n.allocated_bytes)) for c, n in rows]),
    tc.claim("The formula allocates two whole arrays.", fresh.allocated_bytes // tensor.nbytes == 2),
    tc.claim("The in-place form allocates none.", reused.allocated_bytes < 1000),
)

# %% [markdown]
# One of those two arrays is a **temporary**: it holds `tensor * 1.8` only until 32 has been added.
#
# ## Know when to stop
#
# However clever the code, it must read its input and write its output. A plain copy does that and nothing else, so its time is the **memory floor**. We give each version an output to reuse, so that all three do the same job on one thread.


# %%
@numba.njit
def one_pass(celsius, out):
    for i in range(len(celsius)):
        out[i] = celsius[i] * 1.8 + 32
    return out


large = np.tile(celsius, 6)
out = np.empty_like(large)
floor = tc.compare(
    {
        "NumPy, two passes": lambda: np.add(np.multiply(large, 1.8, out=out), 32, out=out),
        "Numba, one pass": lambda: one_pass(large, out),
        "a plain copy": lambda: np.copyto(out, large),  # returns None, so it is not checked
    }
)
gap = floor.speedup("Numba, one pass", over="a plain copy")
show(
    floor.chart("How far is each version from the memory floor?", floor="a plain copy"),
    tc.claim("One pass beats two.", floor.speedup("Numba, one pass")),
    tc.claim("One pass takes less than twice as long as a copy.", gap.at_least(0.5)),
)

# %% [markdown]
# Close to the floor, the arithmetic is as good as free, and tuning it gains nothing. What is left is to move fewer bytes.
#
# ## Exercises
#
# **1. Apply.** Write a timer that neither a first call nor a spike can fool. Call `work()` once to warm up, time five more calls with `clock()`, and return their median. This one is fooled by both:
#
# ```python
# start = clock()
# for _ in range(1000):
#     work()
# return (clock() - start) / 1000
# ```


# %%
def typical_seconds(work, clock):
    return ...


show(check("typical_seconds", typical_seconds))

# %% [markdown]
# <details><summary>Hint</summary>
#
# Read the clock around each call, keep the five differences in a list, and sort it.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def typical_seconds(work, clock):
#     work()
#     seconds = []
#     for _ in range(5):
#         start = clock()
#         work()
#         seconds.append(clock() - start)
#     return sorted(seconds)[2]
# ```
#
# </details>

# %% [markdown]
# **2. Transfer.** Write the Fahrenheit values of `celsius` into the array `out` and return it, without changing `celsius` or making a temporary. `check` counts the bytes that you allocate. This makes a temporary:
#
# ```python
# out[...] = celsius * 1.8 + 32
# ```


# %%
def to_fahrenheit(celsius, out):
    return ...


show(check("to_fahrenheit", to_fahrenheit))

# %% [markdown]
# <details><summary>Hint</summary>
#
# `np.multiply` takes `out=`, and `+=` works in place.
#
# </details>
# <details><summary>Solution</summary>
#
# ```python
# def to_fahrenheit(celsius, out):
#     np.multiply(celsius, 1.8, out=out)
#     out += 32
#     return out
# ```
#
# </details>

# %% [markdown]
# ## Going further: measure at your own size
#
# A result holds for the size it was measured at. `tc.sweep` repeats a comparison at several.


# %%
def contenders(n):
    array, tensor = celsius[:n], torch.from_numpy(celsius[:n])
    return {"torch": lambda: tensor * 1.8 + 32, "Numba": lambda: with_numba(array)}


sizes = tc.sweep(contenders, [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000], label="values")
ratio = sizes[100].seconds["torch"] / sizes[1].seconds["torch"]
show(
    sizes.chart("When does the amount of data start to matter?"),
    tc.claim("Torch takes under twice as long for 100 values as for one.", ratio < 2, timed=True),
)

# %% [markdown]
# On the left the lines are flat: you pay for the call. On the right they climb: you pay for the bytes. The cure for the first is fewer calls, and for the second fewer passes.
#
# ## Recap
#
# - Warm up, take turns, and quote a median with its interval.
# - Check that the answers agree before you compare their times.
# - Count calls and bytes to learn why. Stop when you are near the time of a copy.
#
# ## The fix to paste
#
# Away from this course, the standard library gives you a warm median.

# %%
import statistics
import timeit


def median_seconds(fn, rounds=5):
    fn()  # warm up
    timer = timeit.Timer(fn)  # it turns garbage collection off while it times
    calls, _ = timer.autorange()
    return statistics.median(timer.repeat(rounds, calls)) / calls


print(f"{median_seconds(lambda: sum(range(1000))) * 1e6:.1f} µs")

# %%
free_memory(globals())
