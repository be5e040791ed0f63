"""Several traces of a video loop, side by side."""

from collections.abc import Mapping

import numpy as np

from tensor_clinic.display.picture import Picture
from tensor_clinic.display.units import duration
from tensor_clinic.display.views import Table
from tensor_clinic.timing.trace import Trace, chart_traces


def chart(title: str, traces: Mapping[str, Trace]) -> Picture:
    return chart_traces(title, traces, xlabel="frame")


def table(traces: Mapping[str, Trace]) -> Table:
    rows = []
    for name, trace in traces.items():
        faults = trace.warm("page_faults")
        counted = (f"{np.count_nonzero(faults)} of {len(faults)}", f"{faults.max():,.0f}")
        if np.isnan(faults).any():
            counted = ("not counted here", "")
        rows.append((name, duration(trace.p50), duration(trace.p99), *counted, trace.spike_summary()))
    header = ("", "p50", "p99", "Frames that fault", "Most faults", "Spikes")
    return Table(header, rows, ["The first few frames are left out as warm-up."])
