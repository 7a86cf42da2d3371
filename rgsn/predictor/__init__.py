"""Using a trained network, in the user's ids and class names."""
