"""Drafting a `graph.yaml` for a database or a folder of tables."""
