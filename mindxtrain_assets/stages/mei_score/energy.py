"""Reads the CPU packages' energy counters (Linux RAPL), where the machine shows them to this user."""

from pathlib import Path

POWERCAP = Path("/sys/class/powercap")


class EnergyMeter:
    """Counts the whole package, other programs included. Call `lap` every few minutes, as counters wrap."""

    def __init__(self, powercap: Path = POWERCAP) -> None:
        self.microjoules = 0
        try:
            # A package's counter includes those of its sub-zones, and `psys` includes the packages.
            zones = [zone for zone in powercap.glob("intel-rapl:*") if _text(zone, "name").startswith("package")]
            self.ranges = {zone: int(_text(zone, "max_energy_range_uj")) for zone in zones}
            self.last = self._read()
        except (OSError, ValueError):
            self.ranges, self.last = {}, {}

    def _read(self) -> dict[Path, int]:
        return {zone: int(_text(zone, "energy_uj")) for zone in self.ranges}

    def lap(self, count: bool = True) -> None:
        now = self._read()
        if count:
            self.microjoules += sum((now[zone] - self.last[zone]) % self.ranges[zone] for zone in now)
        self.last = now

    @property
    def joules(self) -> float | None:
        """The energy so far. None without a counter, or with one that never moves, as in many virtual machines."""
        return self.microjoules / 1e6 or None


def _text(zone: Path, name: str) -> str:
    return (zone / name).read_text().strip()
