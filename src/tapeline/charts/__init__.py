"""Charts, with no I/O: bars and layers become a scene of plain shapes, which a painter draws."""
