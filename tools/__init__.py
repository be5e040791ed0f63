"""Builders for the notebooks and the data. Run them from the root of the checkout."""
