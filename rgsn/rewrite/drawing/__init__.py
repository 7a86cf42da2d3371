"""Pictures of graphs and rules."""
