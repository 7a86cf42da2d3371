"""The layers of the paper's baselines. Each maps a block and its inputs to its targets' outputs."""
