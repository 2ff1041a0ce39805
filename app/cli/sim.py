"""To be written."""


def sim() -> None:
    """Example: flimfuse"""
