"""Measuring: comparisons, traces, operator counts, fresh processes and claims."""
