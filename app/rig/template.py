"""The commented rig file that ``flimfuse init`` writes."""

from flimfuse.core.address import DEFAULT_ADDRESS

_REAL = """\
[camera]
config = 'MMConfig.cfg'         # your Micro-Manager configuration; single quotes keep Windows paths whole
# adapters = 'C:\\Program Files\\Micro-Manager-2.0'   # its device adapters, if they are not beside that file
objective = "100x"              # change this when you change the objective by hand
# roi = [0, 0, 2048, 2048]      # x, y, width, height
# rate_property = "FrameRate"   # the property that sets the rate, if the camera has one

[camera.properties]             # set at start-up; the names differ from camera to camera
# TriggerMode = "External"

[spad]
driver = "flimera"              # flimera, spad512, replay, simulated, or one that you installed
layout = "flimera"              # flimera (columns in pairs) or square
sync_delay_ns = 0.0             # change this when you change the delay or a sync cable

[spad.options]                  # these are the flimera driver's
folder = 'eztime'               # where EzTime saves its numbered files
# bin_width_ns =                # required: EzTime's time per bin, such as 0.0411
# bins =                        # required: how many bins to keep, such as 547
# first_bin =                   # the first to keep, such as 3548, if the files hold all 4096

# [channels.GFP]                # a preset of Micro-Manager's channel group; `flimfuse calibrate` does each
# exposure_ms = 70.0
# dye_lifetime_ns = 4.0         # of the dye that calibrates it
# [channels.Brightfield]
# camera_only = true            # it stores no cubes, and needs no calibration
"""

_SIMULATED = """\
[camera]
driver = "simulated"
objective = "100x"              # change this when you change the objective by hand

[spad]
driver = "simulated"
layout = "flimera"              # flimera (columns in pairs) or square
sync_delay_ns = 0.0             # change this when you change the delay or a sync cable

[simulation]
size = "small"                  # or "full"
scene = "membranes"             # membranes, vesicles, fret-cells, beads, uniform or unrelated
calibrated = false              # like a new rig, it needs `flimfuse calibrate` first

[channels.GFP]                  # presets of the group Channel; `flimfuse calibrate` does each
[channels.mCherry]
dye_lifetime_ns = 2.5           # of the dye that calibrates it
# exposure_ms = 70.0
# camera_only = true            # for a marker: it stores no cubes, and needs no calibration
"""

_COMMON = """\
# A flimfuse rig. Paths are relative to this file. `flimfuse doctor` checks it.
data_folder = 'runs'
calibration_folder = 'calibration'

[laser]
{laser}

[acquisition]
fps = 10.0
# exposure_ms = 70.0            # by default, what the interval leaves after the camera's readout
trigger = "{trigger}"            # what fires the exposures: spad, camera, external, or software for no wire
settle_ms = 20.0                # waited after every move
backlash_um = 0.0               # a little more than the stage's

{detectors}
[registration]
factor = 4                      # output pixels to a SPAD pitch
# pitch_um = 0.42               # the SPAD pitch on the sample; `flimfuse calibrate move` measures it

[autofocus]                     # the software one
range_um = 10.0                 # its whole search, which must not reach the sample
step_um = 1.0                   # about the depth of field

[scan]
mover = "stage"                 # what shifts the picture for a double scan: stage or shifter
# device = "Shifter"            # the shifter's label in Micro-Manager

[processing]
preset = "live"                 # live, best or paper
# reconstruction = "sisifus"    # or sri-net, example-based, b-sim or bigfuse

[daemon]
address = "{address}"
reserve_gb = 2.0                # recording stops when the disk has less free
"""


def rig_template(simulated: bool) -> str:
    """A real rig's file leaves out the values that only its owner knows."""
    if simulated:
        return _COMMON.format(
            address=DEFAULT_ADDRESS, laser="rate_mhz = 80.0", trigger="external", detectors=_SIMULATED
        )
    laser = "# rate_mhz =                    # required: the pulse rate, such as 80.0"
    return _COMMON.format(address=DEFAULT_ADDRESS, laser=laser, trigger="software", detectors=_REAL)
