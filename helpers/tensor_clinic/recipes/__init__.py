"""The fixes, one topic a file. They import nothing from this package, so they can be pasted anywhere."""
