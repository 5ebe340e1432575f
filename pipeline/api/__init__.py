"""The Python API. Its names are exported by `driftcache` itself."""
