"""The glocal diagnoser (Fuentes et al. 2019): a box and a sentence for each leaf, and a scene caption."""
