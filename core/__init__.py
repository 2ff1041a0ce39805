"""Records, settings, errors, forward models and wire messages."""
