"""Against a loopback server that follows Discord's documented replies."""

from mindxtrain_assets.clients import webhook
from tests.services import service


def test_discord_takes_a_long_message_after_its_rate_limit(monkeypatch):
    def discord(request):
        if not 0 < len(request.json.get("content", "")) <= 2000:
            return 400, {"message": "Cannot send an empty message", "code": 50006}
        return (429, {}, {"Retry-After": 4}) if len(server.requests) == 1 else (204, b"")

    waits, warnings = [], []
    monkeypatch.setattr("time.sleep", waits.append)
    with service(discord) as server:
        webhook.notify("failure", "one", "@everyone " * 300, warnings.append, {webhook.VARIABLE: server.url})
    assert (warnings, waits, server.requests[-1].json["allowed_mentions"]) == ([], [4], {"parse": []})
