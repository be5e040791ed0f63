"""Observers of running code, and one rule for each cause of slowness."""
