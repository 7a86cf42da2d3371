"""Benchmarks against peers. Not part of the installed package."""
