"""One HTML page with every table, chart and run, which needs nothing but itself."""
