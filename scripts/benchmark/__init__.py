"""Times what users call, beside the fastest peers that run. `make benchmark` starts it."""
