"""What is deployed beside the matcher: events in, verdicts out."""

import os

# onnxruntime reads this once, when it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
