"""What follows a trained network: boosted trees that are blended with it, and calibration."""
