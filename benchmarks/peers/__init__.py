"""What a team would otherwise run, on the same inputs. Weights are random, which changes no layer's time."""
