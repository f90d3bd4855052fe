"""Locust scenarios. `python -m loadtests` runs them all against a server of its own."""
