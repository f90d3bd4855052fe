"""Measurements of Cropglass and its peers. `python -m benchmarks` runs those for speed."""
