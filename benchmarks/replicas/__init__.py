"""Two replicas behind nginx, with Redis, put through faults under load."""
