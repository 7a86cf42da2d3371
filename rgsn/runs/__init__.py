"""A run's folder: its record, checkpoint, log and provenance, and its W&B run."""
