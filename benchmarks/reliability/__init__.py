"""Runs that show the server staying right and bounded: under overload, and over time."""
