"""Finding cells in pictures, and following them through time."""
