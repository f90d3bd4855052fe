"""The gateway, and the launcher that supervises it and TorchServe. Nothing here imports torch."""
