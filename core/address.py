"""Where a daemon listens unless told otherwise. It stands alone so that the command line starts quickly."""

DEFAULT_ADDRESS = "tcp://127.0.0.1:5590"
