"""What runs offline: fitting, evaluation, analysis, the local broker and the demo."""

import sidecar  # noqa: F401 - turns onnxruntime's telemetry off before any library imports it
