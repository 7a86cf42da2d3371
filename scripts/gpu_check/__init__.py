"""Checks rgsn on a GPU: `make gpu-check`."""
