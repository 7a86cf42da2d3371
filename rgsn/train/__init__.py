"""The training loop, its step, and what a run leaves behind."""
