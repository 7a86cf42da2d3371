"""The hyper-parameter search behind `rgsn tune`."""
