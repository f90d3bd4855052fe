"""Count plants in drone imagery and diagnose leaf photos."""
