"""Rents and destroys droplets of AMD Developer Cloud, whose API is DigitalOcean's."""

import json
import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from mindxtrain_assets.clients import http
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.extras.hosts.remote import WORKSPACE, bench_command, container_from
from mindxtrain_assets.extras.hosts.settings import BRANCH, REPOSITORY, setting
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.load import load_recipe

POLL_SECONDS, WAIT_SECONDS = 5.0, 1200.0
_CLOUD, _WORD = "AMD_DEV_CLOUD", r"\w[\w.-]*"
Confirm = Callable[[str], bool]


def _ask(method: str, path: str, **more: Any) -> Any:
    """A POST is sent once, since a second could rent a second machine."""
    base = http.address_from(
        f"{_CLOUD}_API_BASE", os.environ.get(f"{_CLOUD}_API_BASE") or "https://api.devcloud.amd.com"
    )
    token = setting(f"{_CLOUD}_TOKEN", r"[!-~]+", "an API token")
    return (http.send if method == "POST" else http.call)(method, f"{base}/v2/{path}", token, **more)


def order(name: str, repo: str, branch: str, container: str, extras: str, recipe: str = "") -> dict[str, Any]:
    """The smallest size that has the recipe's GPUs. The probe needs one."""
    gpus = max(1, load_recipe(recipe).hardware.gpus) if recipe else 1
    repo = setting("GITHUB_REPO", REPOSITORY, "OWNER/NAME of a public repository, or --repo", given=repo)
    branch = setting("GITHUB_DEFAULT_BRANCH", BRANCH, "a branch", "main", branch)
    steps = [
        shlex.join(["git", "clone", "--branch", branch, f"https://github.com/{repo}.git", WORKSPACE]),
        bench_command(WORKSPACE, container_from(container), extras),
        f"touch {WORKSPACE}/.bootstrap-done",
    ]
    start = {"package_update": True, "packages": ["git", "podman"], "runcmd": [["sh", "-c", " && ".join(steps)]]}
    tags = setting(f"{_CLOUD}_TAGS", r"[\w:, -]+", "tags with commas between", "mindx,train")
    return {
        "name": setting("--name", r"[A-Za-z0-9][A-Za-z0-9.-]*", "a host name", given=name),
        "region": setting(f"{_CLOUD}_REGION", _WORD, "a region", "atl1"),
        "size": setting(f"{_CLOUD}_SIZE", _WORD, "a size", f"gpu-mi300x{gpus}-{192 * gpus}gb-devcloud"),
        "image": setting(f"{_CLOUD}_IMAGE", _WORD, "an image", "vllm-0-17-1"),
        "ssh_keys": [int(setting(f"{_CLOUD}_SSH_KEY_ID", r"\d+", "the number of an SSH key of the account"))],
        "backups": False,
        "ipv6": True,
        "monitoring": True,
        "tags": tags.replace(",", " ").split(),
        "user_data": f"#cloud-config\n{json.dumps(start)}\n",
        "vpc_uuid": "",
    }


def _price(size: str) -> str:
    with suppress(http.ServiceError, KeyError, TypeError, StopIteration):
        sizes = _ask("GET", "sizes", params={"per_page": 200})["sizes"]
        return f"${next(each for each in sizes if each['slug'] == size)['price_hourly']:.2f} an hour"
    return "a price that the cloud does not list"


def _public_ip(droplet: dict[str, Any]) -> str | None:
    return next((each["ip_address"] for each in droplet["networks"].get("v4", ()) if each["type"] == "public"), None)


def droplets() -> list[dict[str, Any]]:
    """All of the account's, whoever rented them."""
    found: list[dict[str, Any]] = []
    try:
        for page in count(1):
            listed = _ask("GET", "droplets", params={"per_page": 200, "page": page})
            found += [
                {
                    "droplet_id": each["id"],
                    "name": each["name"],
                    "status": each["status"],
                    "public_ip": _public_ip(each),
                }
                | {"size": each["size_slug"], "price_hourly": each["size"].get("price_hourly")}
                for each in listed["droplets"]
            ]
            if not (listed["droplets"] and (listed.get("links") or {}).get("pages", {}).get("next")):
                break
    except (KeyError, TypeError, AttributeError):
        raise http.ServiceError(f"The reply is no list of droplets. Check {_CLOUD}_API_BASE.") from None
    return found


def _await(number: int) -> str:
    deadline, status = time.monotonic() + WAIT_SECONDS, "new"
    while time.monotonic() < deadline:
        droplet = _ask("GET", f"droplets/{number}")["droplet"]
        if (status := droplet["status"]) == "active" and (public := _public_ip(droplet)):
            return public
        if status in ("errored", "off", "archive"):
            break
        time.sleep(POLL_SECONDS)
    raise http.ServiceError(f"it is {status}")


def provision(wanted: dict[str, Any], confirm: Confirm, log: Log, wait: bool = True) -> dict[str, Any]:
    what = f"{wanted['size']} in {wanted['region']}, as {wanted['name']}, at {_price(wanted['size'])}"
    log(f"This rents {what}. It is billed until it is destroyed.")
    if not confirm("Rent it?"):
        raise InputError("Nothing was rented. To rent without being asked, pass --yes.")
    try:
        number = int(_ask("POST", "droplets", json=wanted)["droplet"]["id"])
    except (http.Outage, KeyError, TypeError) as error:
        raise http.ServiceError(
            f"No droplet was confirmed: {error}. Look in the console before you try again."
        ) from None
    log(undo := f"Droplet {number} is billed until you run `mindxtrain droplet destroy {number}`.")
    try:
        return {"droplet_id": number} | ({"public_ip": _await(number)} if wait else {})
    except (http.ServiceError, KeyError, TypeError) as error:
        raise http.ServiceError(f"The droplet did not start: {error}. {undo}") from None


def destroy(number: int, confirm: Confirm, log: Log, dry_run: bool = False) -> dict[str, Any]:
    try:
        droplet = _ask("GET", f"droplets/{number}")["droplet"]
    except http.ServiceError as error:
        if error.status == 404:
            raise InputError(f"The account has no droplet {number}. Check the id.") from None
        raise
    log(f"This destroys droplet {number}, {droplet['name']}, with all that is on its disk.")
    if not dry_run:
        if not confirm("Destroy it?"):
            raise InputError("Nothing was destroyed. To destroy without being asked, pass --yes.")
        _ask("DELETE", f"droplets/{number}")
    return {"droplet_id": number, "name": droplet["name"], "destroyed": not dry_run}
