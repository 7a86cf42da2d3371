"""Graphs with times, on which an example at time t sees only rows and edges of t or earlier."""
