"""Each option of the fit and of the reconstructions, declared once with its type, default and help."""
