"""To be written."""


def sharpen() -> None:
    """Example: flimfuse"""
