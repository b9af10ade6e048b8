"""Drop-in replacements: change an import, keep the answers. docs/guide/drop-ins.md lists every difference."""

from .tomasi_kanade import NotMetricWarning, TomasiKanade

__all__ = ["NotMetricWarning", "TomasiKanade"]
