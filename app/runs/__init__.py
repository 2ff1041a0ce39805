"""Runs on disk: importing files, processing, stitching and verifying."""
