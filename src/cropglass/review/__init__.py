"""The active-learning loop: pick tiles, take in their corrections, retrain. docs/review.md is its manual."""
