"""Data sets from the graph objects of DGL and PyTorch Geometric."""
