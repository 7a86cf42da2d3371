"""Ready-made sweeps, and the W&B dashboard."""
