"""Settings that TorchServe is started with."""
