"""To be written."""


def fuse() -> None:
    """Example: flimfuse"""
