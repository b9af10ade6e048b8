"""One case's results, as a row of Markdown."""

from dataclasses import dataclass, field

from .cases.case import Case

_HEADINGS = ["case", "ms", "reads", "best peer", "times faster", "others", "memory", "error"]
HEADER = "| " + " | ".join(_HEADINGS) + " |\n" + "|---" * len(_HEADINGS) + "|"


def against(value, target=None, at_most=False):
    if target is None:
        return f"{value:.3g}" if value < 999 else f"{value:,.0f}"
    met = value <= target if at_most else value >= target
    return f"{against(value)} ({'≤' if at_most else '≥'} {target:g}{'' if met else ', MISSED'})"


@dataclass(frozen=True)
class Row:
    case: Case
    seconds: float
    reads: float | None
    speedups: dict[str, float]
    memory: float | None
    error: float
    peer_errors: dict[str, float] = field(default_factory=dict)
    bytes_each: float | None = None

    @property
    def best_peer(self):
        names = [peer.name for peer in self.case.peers if peer.name in self.speedups]
        return min(names, key=self.speedups.get, default=None)

    def markdown(self):
        case, best = self.case, self.best_peer
        cells = [
            case.name,
            against(1e3 * self.seconds, case.max_seconds and 1e3 * case.max_seconds, at_most=True),
            against(self.reads, case.max_reads, at_most=True) if self.reads else "",
            best or "",
            against(self.speedups[best], case.speedup) if best else "",
            ", ".join(
                self.other(peer) for peer in case.peers + case.shown if peer.name in self.speedups.keys() - {best}
            ),
            f"{against(self.bytes_each, case.max_bytes, at_most=True)} B"
            if self.bytes_each
            else f"{self.memory:.1%}"
            if self.memory
            else "",
            ", ".join([f"{self.error:.1e}", *(f"{name} {error:.1e}" for name, error in self.peer_errors.items())]),
        ]
        return "| " + " | ".join(cells) + " |"

    def other(self, peer):
        if self.case.max_ratio and peer.name == self.case.max_ratio[0]:
            return f"takes {against(1 / self.speedups[peer.name], self.case.max_ratio[1], at_most=True)} × {peer.name}"
        return f"{peer.name} {against(self.speedups[peer.name], peer.speedup)}"
