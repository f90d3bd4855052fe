"""The bundled models: one folder each, with its weights and its card."""
