"""The web page that shows runs and drives the daemon."""
