"""What runs a compiled rule: the store, joins, matching and effects."""
