"""The network, its bundle on disk and the backends that run it."""
