"""Speed is judged here, and never in the tests. Run `python start.py bench` with nothing else running."""
