"""To be written."""


def enlarge() -> None:
    """Example: flimfuse"""


def train_sri_net() -> None:
    """Example: flimfuse"""
