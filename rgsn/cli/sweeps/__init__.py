"""Many jobs from one command: the grid, the launchers and their workers."""
