"""TorchServe handlers: one reply and one status for each request of a batch."""
