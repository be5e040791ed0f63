"""What the observer sees of running code, and what it works out from the source."""

import ast
import copy
import functools
import multiprocessing
import struct
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from tensor_clinic.diagnosis.expressions import evaluate
from tensor_clinic.diagnosis.observer import Observer
from tensor_clinic.diagnosis.record import Record
from tensor_clinic.diagnosis.recurrence import is_recurrence
from tensor_clinic.diagnosis.rules import element_walk


def observe(fn):
    """The lines that ran, by their text."""
    observer = Observer(None)
    with observer.watching():
        fn()
    lines = observer.record().lines
    return {x.statement.text: x for x in lines if not x.is_inner}


def test_only_a_repeated_compilation_counts():
    def double(x):
        return 2 * x

    def work():
        once = numba.njit(lambda x: x + 1)
        for value in (1, 1.0, 1, 1.0):
            once(value)
            numba.njit(double)(1)

    lines = observe(work)
    assert (lines["once(value)"].compilations, lines["numba.njit(double)(1)"].compilations) == (0, 3)


def test_copies_and_later_writes_are_seen():
    a, b, c = np.random.default_rng(0).random((3, 50_000))

    def work():
        untouched = a.copy()
        poked = b.copy()
        poked[7] = 0
        shuffled = c.copy()
        np.random.default_rng(0).shuffle(shuffled)
        flipped = a[::-1].copy()
        return untouched, flipped

    looks = {text.split()[0]: line.looks[0] for text, line in observe(work).items() if ".copy()" in text}
    seen = {name: (look.copy_of is not None, look.written_later) for name, look in looks.items()}
    assert seen == {"untouched": (1, 0), "poked": (1, 1), "shuffled": (1, 1), "flipped": (0, 0)}


def test_slices_that_copy_are_told_from_views():
    data, shared, values = bytes(1000), multiprocessing.Array("d", 50), np.ones(50)
    view = memoryview(data)

    def work():
        struct.unpack_from("I", data[100:])
        struct.unpack_from("I", view[100:])
        shared[10:] = values[10:]
        np.frombuffer(shared.get_obj())[10:] = values[10:]

    looks = [line.looks[0] for line in observe(work).values() if line.statement.has(ast.Slice)]
    seen = [([v.size for v in look.sliced], [v.size for v in look.boxed]) for look in looks]
    assert seen == [([900], []), ([], []), ([], [40]), ([], [])]


def test_functions_are_known_however_they_are_reached():
    rows, wrapped, name = [[1.0]], functools.partial(torch.Tensor, device="cpu"), "Tensor"

    def work():
        wrapped(rows)
        getattr(torch, name)(rows)
        list(map(torch.Tensor, rows))

    lines = [line for line in observe(work).values() if line.statement.mentions("rows")]
    assert ["torch.Tensor" in line.functions() for line in lines] == [True] * 3


def test_work_that_is_handed_to_a_function_or_a_pool_is_no_walk():
    rows = np.random.default_rng(0).random((8, 1000))

    def work():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(np.median, rows))
        sorted(rows, key=np.median)
        list(map(list, rows))

    lines = [line for line in observe(work).values() if line.statement.mentions("rows")]
    for line in lines:
        line.seconds = 1.0  # far more than a walk takes, whatever the clock said
    assert [bool(element_walk.match(line, Record(lines, 0.0))) for line in lines] == [False, False, True]


def test_copies_are_seen_in_views_holders_and_unnamed_values():
    grid = np.random.default_rng(0).random((4, 300, 300))
    table = pd.DataFrame(grid[0]).copy()  # on pandas 2, the first copy also changes the layout
    layer = torch.nn.Linear(300, 300)

    def scribble(values):
        values[5] = 0

    def work():
        crop = grid[1, :200, 50:].copy()
        frame = table.copy()
        edited = table.copy()
        edited.iloc[3, 3] = 0
        raw = grid[2].tobytes()
        total = grid[3].copy().sum()
        passed = scribble(grid[3].copy())
        weights = copy.deepcopy(layer.state_dict())
        layer.reset_parameters()
        turned = grid[0].T.copy()
        cast = grid[0].astype(np.float32)
        return crop, frame, raw, total, passed, weights, turned, cast

    looks = {text.split()[0]: line.looks[0] for text, line in observe(work).items() if " = " in text}
    copies = {name: look.written_later for name, look in looks.items() if look.copy_of}
    untouched, written = ("crop", "frame", "raw", "total"), ("edited", "passed", "weights")
    assert copies == dict.fromkeys(untouched, False) | dict.fromkeys(written, True)
    assert looks["crop"].copy_of.shape == (200, 250)


@given(st.data())
def test_a_view_is_worked_out_as_numpy_and_torch_make_it(data):
    shape = data.draw(array_shapes(max_dims=3, max_side=5))
    index = data.draw(basic_indices(shape, allow_newaxis=True))
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)

    def spelled(part):
        if isinstance(part, slice):
            return ":".join("" if n is None else str(n) for n in (part.start, part.stop, part.step))
        return "..." if part is ... else str(part)

    text = "".join(f"{spelled(part)}," for part in (index if isinstance(index, tuple) else [index])) or "()"
    for source in (values, torch.from_numpy(values)):
        _, view = evaluate(ast.parse(f"x[{text}]", mode="eval").body, ({"x": source},))
        assert view.shape == np.shape(values[index])
        assert not view.size or view.memory().tobytes() == values[index].tobytes()


def test_each_turn_of_a_comprehension_or_callback_is_counted():
    rows = np.ones((5000, 3))

    def work():
        listed = [row.sum() for row in rows]
        spread = [
            np.dot(
                row,
                row,
            )
            for row in rows
        ]
        lazy = sum(n for n in range(5000))
        mapped = np.apply_along_axis(lambda row: row[0], 1, rows)
        return listed, spread, lazy, mapped

    lines = {text.split()[0]: line for text, line in observe(work).items() if line.inner}
    assert {name: line.hits for name, line in lines.items()} == dict.fromkeys(lines, 1) and len(lines) == 4
    assert all(abs(line.inner.hits - 5000) <= 1 for line in lines.values())
    assert [value.size for value in lines["listed"].inner.looks[-1].used] == [3]


def test_a_hot_loop_is_counted_exactly():
    values = np.ones(30_000)

    def rarely(value):
        return value + 1

    def work():
        total = 0
        for n, value in enumerate(values):
            total += value
            if n % 7000 == 0:
                total = rarely(total)
        for value in values: total -= value  # fmt: skip  # noqa: E701
        doubled = [value * 2 for value in values]
        return total, doubled

    lines = observe(work)
    assert [line.hits for line in lines.values()] == [1, 30_001, 30_000, 30_000, 5, 5, 30_001, 1, 1]
    assert [look.hit for look in lines["total += value"].looks][-3:] == [5461, 10_922, 21_845]
    assert abs(lines["doubled = [value * 2 for value in values]"].inner.hits - 30_000) <= 1


def test_many_short_comprehensions_are_counted():
    rows = [[0] * length for length in (3, 60, 500) for _ in range(100)]

    def work():
        for row in rows:
            _ = [value + 1 for value in row]

    counted = observe(work)["_ = [value + 1 for value in row]"]
    assert counted.hits == 300 and abs(counted.inner.hits - 56_300) <= 300


def test_a_function_is_known_under_an_alias():
    wrap, square = torch.FloatTensor, np.square
    (line,) = observe(lambda: wrap(square(np.ones(3)))).values()
    assert {"torch.FloatTensor", "numpy.square"} <= line.functions()


def test_code_with_no_source_is_still_observed():
    scope = {"np": np}
    exec("def work():\n a = np.ones(9)\n b = a + a\n return b", scope)
    observer = Observer("<string>")
    with observer.watching():
        scope["work"]()
    look = observer.record().lines[1].looks[0]
    assert ([v.size for v in look.inputs], [v.size for v in look.outputs]) == ([9], [9])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x = A @ x", True),
        ("out[i] = 0.9 * out[i - 1] + v[i]", True),
        ("pos += vel; vel -= k * pos", True),
        ("state.mul_(0.9).add_(v[i])", True),
        ("self.x = f(self.x)", True),
        ("total += v[i]", False),
        ("total = total + f(v[i])", False),
        ("best = max(best, v[i])", False),
        ("out[i] = out[i] * 2", False),
        ("out[i] *= 2", False),
        ("out[i, 0] = out[i, 1]", False),
        ("p = v[i]; p = p * 2; out[i] = p", False),
        ("counts[v[i]] += 1", False),
        ("p = v[i]; p.speed *= 0.9", False),
    ],
)
def test_recurrences(body, expected):
    assert is_recurrence(ast.parse(f"for i in r: {body}").body[0]) == expected
