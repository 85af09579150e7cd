"""Gauze, instruments and smoke from an endoscope. Research software, not a medical device."""

import os

# ONNX Runtime's Linux builds upload usage events unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
