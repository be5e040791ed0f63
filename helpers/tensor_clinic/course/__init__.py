"""What the lessons share: samples, reported figures, exercise checks and housekeeping.

This package belongs to the lessons, and changes with them.
"""

from tensor_clinic.course.exercises import check
from tensor_clinic.course.housekeeping import free_memory
from tensor_clinic.course.needs import has
from tensor_clinic.course.sliders import slider
from tensor_clinic.display.units import duration, size, times
from tensor_clinic.display.views import Table, show

__all__ = ["Table", "check", "duration", "free_memory", "has", "show", "size", "slider", "times"]
