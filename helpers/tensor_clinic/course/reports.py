"""The figures that the forum threads reported, charted beside the reader's."""

from collections.abc import Collection, Mapping

from tensor_clinic.course.files import DATA, read_versioned
from tensor_clinic.display.charts import Bar, bars
from tensor_clinic.display.picture import Picture
from tensor_clinic.display.units import duration, times


def beside(case: str, title: str, here: Mapping[str, float], *, slow: Collection[str]) -> Picture:
    """Two panels with their own scales: what `case` reported, and what was measured here."""
    report = read_versioned(DATA / "reported.json", version=1)["cases"][case]
    unit = duration if report["unit"] == "seconds" else times
    reported = {
        name: Bar(figure["value"], figure.get("label") or unit(figure["value"]), "neutral")
        for name, figure in report["figures"].items()
    }
    # Where the rows are variants, say which one was left out. Where they are other machines, that is plain.
    left_out = "not run here" if reported.keys() & here.keys() else ""
    measured = {name: Bar(None, left_out, "neutral") for name in reported} | {
        name: Bar(value, unit(value), "slow" if name in slow else "fix") for name, value in here.items()
    }
    return bars(title, {f"Reported ({report['conditions']})": reported, "This machine": measured}, unit)
