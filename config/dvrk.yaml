# For a dVRK's stereo endoscope: see docs/dvrk.md. Not tried on a robot.
/**/perception:
  ros__parameters:
    # Two free-running 25 Hz capture cards are up to half a frame apart.
    stereo_tolerance_s: 0.021
    # Wristed tools get their poses from stereo, so no diameter is given.
    shaft_diameter_mm: 0.0
