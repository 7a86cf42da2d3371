"""Features and labels carried along meta-paths once, before training."""
