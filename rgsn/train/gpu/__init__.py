"""What training needs on a GPU alone: CUDA graphs, and inputs that stay in host memory."""
