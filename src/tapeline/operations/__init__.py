"""One typed function for each thing that a caller can do. They are declared in `catalogue/`."""
