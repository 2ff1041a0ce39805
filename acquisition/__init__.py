"""The daemon: recording, pairing, dispatch and control."""
