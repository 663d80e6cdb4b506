"""The gateway's figures for Prometheus. A label is a generation's name or a fixed word, never a user's text."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from mindxtrain_assets.api.gateway.roster import Roster

_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self, roster: Roster) -> None:
        self.roster, self.registry = roster, CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "mindxtrain_gateway", "registry": self.registry}
        self.requests = Counter("requests", "Attempts, by who answered and how.", ["model", "outcome"], **ours)
        self.seconds = Histogram("request_seconds", "To the answer's end.", ["model"], buckets=_BUCKETS, **ours)
        self.feedback = Counter("feedback", "Scores and corrections.", ["model", "kind"], **ours)
        self.not_captured = Counter("not_captured", "Calls that could not be written.", **ours)
        self.busy = Gauge("open_requests", "By each server that is running.", ["model", "role"], **ours)
        self.p_values = Gauge("canary_p_value", "That it is no better, or no worse.", ["model", "claim"], **ours)
        Gauge("switches", "How often another server took over.", **ours).set_function(lambda: roster.switches)

    def text(self) -> bytes:
        roster = self.roster
        self.busy.clear()
        self.p_values.clear()
        for arm in filter(None, [*roster.arms, roster.teacher]):
            role = "incumbent" if arm is roster.incumbent else "draining" if arm.is_retiring else "canary"
            self.busy.labels(arm.name, role if arm.model else "teacher").set(arm.busy)
        for claim, is_better in (("better", True), ("worse", False)):
            if trial := roster.trial:
                self.p_values.labels(trial.entry.generation, claim).set(trial.feedback.p_value(is_better))
        return generate_latest(self.registry)
