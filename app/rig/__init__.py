"""Setting a rig up and running it: wiring, checks, guided calibration and child processes."""
