"""The `rgsn` command: the only place that knows Hydra."""
