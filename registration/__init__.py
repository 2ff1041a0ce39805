"""Where the SPAD array's pixels and the camera's picture lie on the output grid."""
