"""One case's results, as a row of Markdown."""

from dataclasses import dataclass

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
            ", ".join(f"{name} {against(ratio)}" for name, ratio in self.speedups.items() if name != best),
            f"{self.memory:.1%}" if self.memory else "",
            f"{self.error:.0e}",
        ]
        return "| " + " | ".join(cells) + " |"
