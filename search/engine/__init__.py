"""Find, fetch, read and select. Nothing in this package imports Django."""
