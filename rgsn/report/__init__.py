"""Tables and figures from records. Nothing here needs torch."""
