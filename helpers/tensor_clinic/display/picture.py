"""A drawing with alt text. It has its own white ground, so it reads the same in light and dark themes."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensor_clinic.display.views import Bundle, View

WIDTH = 8.0  # inches
_SCREEN_DPI, _FILE_DPI = 96, 144
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "text.parse_math": False,
}


@dataclass(repr=False)
class Picture(View):
    title: str
    alt: str
    draw: Callable[[Any], None]  # given a matplotlib Figure
    height: float  # inches

    def png(self) -> bytes:
        import matplotlib.style
        from matplotlib.figure import Figure

        with matplotlib.style.context(["default", _STYLE]):  # type: ignore[list-item]
            figure = Figure(figsize=(WIDTH, self.height), layout="constrained")
            figure.suptitle(self.title, x=0.01, ha="left", fontsize=11.5, fontweight="bold")
            self.draw(figure)
            file = io.BytesIO()
            figure.savefig(file, format="png", dpi=_FILE_DPI)
        return file.getvalue()

    def text(self) -> str:
        return f"{self.title}\n{self.alt}"

    def bundle(self) -> Bundle:
        data = {"text/plain": self.text(), "image/png": base64.b64encode(self.png()).decode()}
        return data, {"image/png": {"alt": f"{self.title} {self.alt}", "width": round(WIDTH * _SCREEN_DPI)}}
