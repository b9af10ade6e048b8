"""Drop-in replacements: change an import, keep the answers. docs/guide/drop-ins.md lists every difference."""

from ._calls import Calls, Patch, patch, stats
from .tomasi_kanade import NotMetricWarning, TomasiKanade

__all__ = ["Calls", "NotMetricWarning", "Patch", "TomasiKanade", "patch", "stats"]
