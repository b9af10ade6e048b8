"""One case's results, as a row of Markdown."""

from dataclasses import dataclass

from .cases import CASES

FAILED = 3  # times our error, or times 1 if that is more: degrees, for the peers that can fail


def header(*headings):
    return "| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|"


def line(*cells):
    return "| " + " | ".join(cells) + " |"


HEADER = header("case", "ms", "reads", "best peer", "BLAS", "times faster", "others", "memory", "error")


def against(value, target=None, at_most=False):
    if target is None:
        return f"{value:.3g}" if value < 999 else f"{value:,.0f}"
    met = value <= target if at_most else value >= target
    return f"{against(value)} ({'≤' if at_most else '≥'} {target:g}{'' if met else ', MISSED'})"


@dataclass(frozen=True)
class Row:
    name: str
    seconds: float
    reads: float | None
    speedups: dict[str, float]
    memory: float | None  # in bytes an observation if the case limits that, else as a share of the input
    error: float
    peer_errors: dict[str, float]
    is_unsteady: bool
    blas: str  # the kernel that NumPy and SciPy ran on

    @property
    def case(self):
        return CASES[self.name]

    @property
    def best_peer(self):
        """The fastest of those that did not fail."""
        names = [peer.name for peer in self.case.peers if peer.name in self.speedups]
        names = [name for name in names if self.peer_errors.get(name, 0) < FAILED * max(self.error, 1)]
        return min(names, key=self.speedups.get, default=None)

    @property
    def speedup(self):
        return self.speedups[self.best_peer]

    def markdown(self):
        case, best = self.case, self.best_peer
        others = [peer for peer in case.peers + case.shown if peer.name in self.speedups.keys() - {best}]
        return line(
            case.name + " †" * self.is_unsteady,
            against(1e3 * self.seconds, case.max_seconds and 1e3 * case.max_seconds, at_most=True),
            against(self.reads, case.max_reads, at_most=True) if self.reads else "",
            best or "",
            self.blas if best else "",
            against(self.speedup, case.speedup) if best else "",
            ", ".join(map(self._other, others)),
            self._memory() if self.memory else "",
            ", ".join([f"{self.error:.2g}", *(f"{name} {error:.2g}" for name, error in self.peer_errors.items())]),
        )

    def _memory(self):
        limit = self.case.max_bytes
        return f"{against(self.memory, limit, at_most=True)} B" if limit else f"{self.memory:.1%}"

    def _other(self, peer):
        if self.case.max_ratio and peer.name == self.case.max_ratio[0]:
            return f"takes {against(1 / self.speedups[peer.name], self.case.max_ratio[1], at_most=True)} × {peer.name}"
        return f"{peer.name} {against(self.speedups[peer.name], peer.speedup)}"
