"""Tables and charts. This layer knows only rows and arrays."""
