"""Every picture that flimfuse draws."""
