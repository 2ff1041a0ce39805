"""Where the work runs: the worker, the executors and the torch device."""
