"""Whole fields: from a mosaic and its boundaries to block counts, alerts and a report."""
