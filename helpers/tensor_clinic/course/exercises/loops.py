"""Lesson 05."""

import functools

import torch

from tensor_clinic.course.costs import loops
from tensor_clinic.course.exercises.marking import Cases, Exercise

_PRAISE = "The number of operator calls no longer depends on the number of points."


def _points(count: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.randn(count, 3, dtype=dtype, generator=torch.Generator().manual_seed(count))


def _scans() -> Cases:
    yield "5 float64 points", (_points(5), 1.5)
    yield "200 float32 points", (_points(200, torch.float32), 2.0)
    yield "3 points, one of them NaN", (_points(3).index_fill(0, torch.tensor(1), torch.nan), 9.0)
    yield "a point exactly at the limit", (torch.tensor([[3.0, 4.0, 0.0]]), 5.0)
    yield "no points", (_points(0), 1.0)


def _ranges(points: torch.Tensor, limit: float) -> torch.Tensor:
    distance = points.norm(dim=1)
    return distance.where(distance < limit, 0)


def _paths() -> Cases:
    yield "a path of 5 float64 points", (_points(5),)
    yield "a path of 200 float32 points", (_points(200, torch.float32),)
    yield "a path of one point", (_points(1),)


EXERCISES = {
    "ranges": Exercise(
        _scans, _ranges, lambda answer: loops(lambda n: functools.partial(answer, _points(n), 1.5)), _PRAISE
    ),
    "distance_travelled": Exercise(
        _paths,
        lambda path: path.diff(dim=0, prepend=path[:1]).norm(dim=1).cumsum(0),
        lambda answer: loops(lambda n: functools.partial(answer, _points(n))),
        _PRAISE,
    ),
}
