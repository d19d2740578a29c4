"""`python -m benchmarks [AREA...] [--write]` times tapeline beside its peers.

An area is a module here with `rows()`; its docstring is the method, as docs/speed.md shows it.
"""
