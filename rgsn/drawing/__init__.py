"""Box-and-arrow diagrams, for a data set's schema and for rewrite rules. It needs no torch."""
