"""OpenVINO, imported so that it sends nothing. No other module may import it directly.

Importing `openvino` reports to an analytics service, unless its telemetry package fails to import: it
then uses a stub that does nothing.
"""

import importlib
import sys
from typing import Any

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
ov: Any = importlib.import_module("openvino")
