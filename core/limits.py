"""Sizes and rates beyond which work is refused before it starts."""

MAX_IMAGE_PIXELS = 2**26  # 8192 × 8192
MAX_CUBE_VALUES = 2**31  # 1024 × 1024 × 2048
MAX_BINS = 2**16
MIN_FPS = 1e-4
MAX_FPS = 2000.0
MAX_FRAMES = 10_000_000
