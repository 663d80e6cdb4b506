"""Reads the energy counters of the CPU packages (Linux RAPL) or of a GPU, where the machine shows them to this user."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

POWERCAP = Path("/sys/class/powercap")


class Counter(NamedTuple):
    microjoules: Callable[[], float]
    wraps_at: float = float("inf")


def _number(zone: Path, name: str) -> int:
    return int((zone / name).read_text())


def cpu_counters(powercap: Path = POWERCAP) -> list[Counter]:
    """A package's counter includes those of its sub-zones, and `psys` includes the packages."""
    zones = [zone for zone in powercap.glob("intel-rapl:*") if (zone / "name").read_text().startswith("package")]
    return [Counter(partial(_number, zone, "energy_uj"), _number(zone, "max_energy_range_uj")) for zone in zones]


def gpu_counters(device: str) -> list[Counter]:
    """The card is found by its PCI address, as the drivers number cards otherwise than PyTorch does."""
    import torch

    card: Any = torch.cuda.get_device_properties(device)
    address = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"
    if not torch.version.hip:
        (nvml := import_module("pynvml")).nvmlInit()
        handle = nvml.nvmlDeviceGetHandleByPciBusId(address)
        return [Counter(lambda: 1000 * nvml.nvmlDeviceGetTotalEnergyConsumption(handle))]
    (smi := import_module("amdsmi")).amdsmi_init()
    handle = smi.amdsmi_get_processor_handle_from_bdf(address)

    def microjoules() -> float:
        count = smi.amdsmi_get_energy_count(handle)
        return float(count["energy_accumulator"] * count["counter_resolution"])

    return [Counter(microjoules)]


class EnergyMeter:
    """Counts the whole package or card, other programs included. Call `lap` every few minutes, as counters wrap."""

    def __init__(self, device: str, powercap: Path = POWERCAP) -> None:
        self.microjoules, self.last = 0.0, dict[Counter, float]()
        with suppress(Exception):  # Each vendor's library has errors of its own, and virtual machines hide counters.
            counters = cpu_counters(powercap) if device == "cpu" else gpu_counters(device)
            self.last = {counter: counter.microjoules() for counter in counters}

    def lap(self, count: bool = True) -> None:
        for counter, before in self.last.items():
            self.last[counter] = counter.microjoules()
            self.microjoules += (self.last[counter] - before) % counter.wraps_at if count else 0

    @property
    def joules(self) -> float | None:
        """The energy so far. None without a counter, or with one that never moves, as in many virtual machines."""
        return self.microjoules / 1e6 or None
