"""Single-sample image-fusion upsampling."""
