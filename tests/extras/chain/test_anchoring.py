"""Against anvil, a real EVM node, on loopback."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.extras.chain.compiled import COMPILED, compile_sources
from mindxtrain_assets.extras.chain.evm import Node
from mindxtrain_assets.provenance.signing.ledger import Ledger
from tests.cluster.control_plane import until
from tests.lab import Lab
from tests.services import service

KEY, WORD = "0x" + "11" * 32, b"\1" * 32
needs_solc = pytest.mark.skipif(not shutil.which("solcjs"), reason="solcjs is not on PATH")


@pytest.fixture
def node(monkeypatch):
    if not shutil.which("anvil"):
        pytest.skip("anvil is not on PATH")
    port = free_port()
    with subprocess.Popen(["anvil", "--port", str(port), "--silent"]) as anvil, socket.socket() as probe:
        try:
            until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
            monkeypatch.setenv("MINDXTRAIN_CHAIN_RPC_URL", f"http://127.0.0.1:{port}")
            monkeypatch.setenv("MINDXTRAIN_CHAIN_KEY", KEY)
            node = Node()
            node.web3.provider.make_request("anvil_setBalance", [node.account.address, hex(10**20)])
            yield node
        finally:
            anvil.terminate()


@pytest.fixture
def deploy(node, cli, monkeypatch):
    def deployed(kind, *more):
        made = cli("chain", "deploy", kind, "--json", *more).json
        if made["variable"]:
            monkeypatch.setenv(made["variable"], made["address"])
        return node.web3.eth.contract(made["address"], abi=read_json(COMPILED)[made["contract"]]["abi"])

    return deployed


def test_each_contract_can_write_in_one_way_alone():
    writers = {
        name: [
            each["name"] for each in built["abi"] if each["type"] == "function" and each["stateMutability"] != "view"
        ]
        for name, built in read_json(COMPILED).items()
    }
    assert writers == {
        "MindXTrainRegistry": ["anchor"],
        "ResearchRegistry": ["record"],
        "X402Receiver": ["recordSettlement"],
    }


def test_there_is_no_default_chain_and_a_failing_one_is_not_quoted(history, monkeypatch):
    assert "Set MINDXTRAIN_CHAIN_RPC_URL" in history("anchor").err
    with service(lambda _: (401, {})) as server:
        monkeypatch.setenv("MINDXTRAIN_CHAIN_RPC_URL", f"{server.url}/v2/hush-hush")
        failed = history("receipt", history.run_folder("two"), "--on-chain")
    assert failed.code == 3 and "hush" not in failed.err


def test_no_chain_hears_of_a_tainted_or_changed_generation(fleet, monkeypatch):
    fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"])
    (fleet.run_folder("one") / "checkpoint" / "extra").touch()
    with service(lambda _: (500, {})) as server:
        monkeypatch.setenv("MINDXTRAIN_CHAIN_RPC_URL", server.url)
        assert [fleet("anchor", name).code for name in ("two", "one")] == [4, 2] and not server.requests


@pytest.mark.slow
@needs_solc
def test_the_compiled_code_is_that_of_the_sources():
    assert compile_sources(COMPILED.parent.glob("*.sol")) == read_json(COMPILED)


@pytest.mark.slow
def test_a_receipt_is_anchored_once_and_checked_without_a_key(node, deploy, fleet, monkeypatch):
    def check(name):
        return fleet("receipt", fleet.run_folder(name), "--on-chain", "--json")

    assert "MINDXTRAIN_RECEIPT_REGISTRY" in fleet("anchor").err
    monkeypatch.setenv("MINDXTRAIN_RECEIPT_REGISTRY", deploy("research").address)
    assert "another contract" in fleet("anchor").err
    contract = deploy("receipts")
    made, again = fleet("anchor", "--json").json, fleet("anchor", "two", "--json").json
    assert made["transaction"] and again == made | {"transaction": None}
    assert [entry.kind for entry in Ledger(fleet.home).entries()].count("anchor") == 1
    with pytest.raises(Exception, match=node.web3.keccak(text="ReceiptAlreadyExists(bytes32)").hex()[:8]):
        contract.functions.anchor(bytes.fromhex(made["id"]), *[WORD] * 4).call()

    monkeypatch.delenv("MINDXTRAIN_CHAIN_KEY")
    assert check("two").json["on_chain"]["publisher"] == node.account.address
    assert check("one").code == 2 and not json.loads(check("one").out)["verified"]
    monkeypatch.setenv("MINDXTRAIN_CHAIN_PUBLISHER", contract.address)
    assert check("two").code == 2


@pytest.mark.slow
@needs_solc
def test_validation_is_requested_as_erc_8004_says(node, deploy, fleet, monkeypatch):
    built, web3 = compile_sources([Path(__file__).with_name("Validations.sol")])["Validations"], node.web3
    address = node.send(web3.eth.contract(abi=built["abi"], bytecode=built["bytecode"]).constructor()).contractAddress
    monkeypatch.setenv("MINDXTRAIN_ERC8004_VALIDATION_REGISTRY", address)
    command = ["anchor", "--validator", deploy("receipts").address, "--uri", "ipfs://x/manifest.json", "--json"]
    assert fleet(*command).code == 2 and "Not authorized" in fleet(*command, "--agent-id", 8).err
    assert [bool(fleet(*command, "--agent-id", 7).json["erc8004"]["transaction"]) for _ in range(2)] == [True, False]
    assert "was already requested" in fleet(*command[:-1], "--agent-id", 7).out
    for other in (["--agent-id", 8], ["--agent-id", 7, "--validator", address]):
        assert (refused := fleet(*command, *other)).code == 1 and f"from {command[2]}, for agent 7" in refused.err
    (event,) = web3.eth.contract(address, abi=built["abi"]).events.ValidationRequest.get_logs(from_block=0)
    assert fleet("publish", "--out", (release := fleet.home.parent / "release")).code == 0
    assert event.args.requestHash == web3.keccak((release / "manifest.json").read_bytes())
    assert fleet("receipt", release, "--on-chain").code == 0


@pytest.mark.slow
def test_a_search_anchors_the_champions_that_the_chain_lacks(node, deploy, tmp_path):
    lab = Lab(tmp_path / "home").open()
    assert lab.search(1, "--anchor").code == 1 and not lab.home.exists()
    contract = deploy("research")
    first, result = lab.search(0, "--anchor").json, lab.search(6, "--anchor").json
    kept = [each for each in result["attempts"] if each["status"] in ("baseline", "kept")]
    line = contract.functions.lineage(node.account.address, bytes.fromhex(first["anchored"]["search"])).call()
    assert [(commit.hex()[-40:], float(metric)) for commit, _, metric, _ in line] == [
        (e["commit"], e["metric"]) for e in kept
    ]
    assert len(result["anchored"]["transactions"]) == len(kept) - 1 > 0


@pytest.mark.slow
def test_only_the_facilitator_settles_and_only_once(node, deploy):
    own = node.account.address
    settle = deploy("x402", "--facilitator", own).functions.recordSettlement
    node.send(settle(WORD, WORD, own, 1))
    for sender, words, error in (
        (own, (WORD, bytes(32)), "AlreadySeen()"),
        (own, (bytes(32), WORD), "AlreadySeen()"),
        (node.web3.eth.accounts[0], (bytes(32),) * 2, "NotFacilitator()"),
    ):
        with pytest.raises(Exception, match=node.web3.keccak(text=error).hex()[:8]):
            settle(*words, own, 1).call({"from": sender})
