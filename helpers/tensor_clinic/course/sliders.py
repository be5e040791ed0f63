"""A slider that redraws a picture. Without a kernel, the picture stays as it was first drawn."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from tensor_clinic.display.views import METADATA_KEY, Note, View, in_notebook, show


def slider(draw: Callable[[Any], View], label: str, values: Sequence[Any], *, start: Any) -> None:
    if not in_notebook() or importlib.util.find_spec("ipywidgets") is None:
        show(draw(start))
        return
    import ipywidgets
    from IPython.display import display

    picture = display(draw(start), display_id=True)
    control = ipywidgets.SelectionSlider(
        options=[(f"{value:,}", value) for value in values],
        value=start,
        description=label,
        continuous_update=False,
        style={"description_width": "initial"},
        layout={"width": "32em"},
    )

    def redraw(change: Any) -> None:
        control.description = "measuring…"
        try:
            picture.update(draw(change.new))
        except Exception as error:  # or it would vanish into the log
            picture.update(Note("That did not work.", f"{type(error).__name__}: {error}", "caution"))
        finally:
            control.description = label

    control.observe(redraw, "value")
    display(control, metadata={METADATA_KEY: {"kind": "slider"}})
