"""rgsn-plus: choosing meta-paths, carrying features and labels along them, and fusing them."""
