"""SRI-FLIMnet: lifetimes by τ-Net, and finer lifetime maps by SRI-Net with no guide image."""

from flimfuse.processing.sri_flimnet.enlarge import Enlarged, enlarge_lifetime
from flimfuse.processing.sri_flimnet.training import train_sri_net

__all__ = ["Enlarged", "enlarge_lifetime", "train_sri_net"]
