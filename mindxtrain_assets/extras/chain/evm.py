"""An EVM node. It has no default address or key, and errors name neither: an RPC's path is often a key."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from mindxtrain_assets.clients.http import address_from
from mindxtrain_assets.core.errors import InputError, MindxtrainError, StageError, first_line
from mindxtrain_assets.core.extras import require
from mindxtrain_assets.core.secrets import redact

RPC, KEY = "MINDXTRAIN_CHAIN_RPC_URL", "MINDXTRAIN_CHAIN_KEY"
MINED_SECONDS = 300


class Node:
    def __init__(self) -> None:
        require("chain", "Anchoring")
        depth = sys.getrecursionlimit()
        from web3 import HTTPProvider, Web3

        sys.setrecursionlimit(depth)  # py_ecc raises it so far that deeply nested JSON would crash the process.
        if not (url := os.environ.get(RPC)):
            raise InputError(f"No chain is named. Set {RPC} to a node's address.")
        self._parts = urlsplit(address_from(RPC, url))
        self.web3: Any = Web3(HTTPProvider(url, request_kwargs={"timeout": 30}))
        with self.asking():
            self.chain_id = int(self.web3.eth.chain_id)

    @contextmanager
    def asking(self) -> Iterator[None]:
        try:
            yield
        except MindxtrainError:
            raise
        except Exception as error:  # web3 passes on its HTTP library's errors as well as its own.
            why = type(error).__name__ if isinstance(error, OSError) else redact(first_line(error))
            for private in filter(None, (self._parts.path.strip("/"), self._parts.query)):
                why = why.replace(private, "[redacted]")
            raise StageError(
                f"The node at {self._parts.hostname} failed: {why}. Check {RPC} and the balance."
            ) from None

    @cached_property
    def account(self) -> Any:
        key = os.environ.get(KEY, "").strip().removeprefix("0x")
        if not (re.fullmatch(r"[0-9a-fA-F]{64}", key) and 0 < int(key, 16) < 2**256 - 2**129):
            raise InputError(f"{KEY} holds no private key. Set it to the 64 hex digits of a funded account's.")
        return self.web3.eth.account.from_key(key)

    def address(self, what: str, text: str | None) -> str:
        is_mixed = text and text[2:] not in (text[2:].lower(), text[2:].upper())
        if not (text and re.fullmatch(r"0x[0-9a-fA-F]{40}", text)):
            raise InputError(f"{what} is not set to an address. Write 0x and 40 hex digits.")
        if is_mixed and not self.web3.is_checksum_address(text):
            raise InputError(f"{what} fails its checksum. Copy the address again.")
        return str(self.web3.to_checksum_address(text))

    def contract(self, variable: str, abi: Any, runtime: str | None = None) -> Any:
        """With `runtime`, only that very code is accepted, since other code could rewrite its entries."""
        address = self.address(variable, os.environ.get(variable))
        with self.asking():
            code = bytes(self.web3.eth.get_code(address))
        if not code or (runtime and code.hex() != runtime):
            what = "another contract" if code else "no contract"
            raise InputError(f"{variable}: chain {self.chain_id} has {what} there. See `mindxtrain chain deploy`.")
        return self.web3.eth.contract(address, abi=abi)

    def send(self, call: Any) -> Any:
        """Waits until it is mined, and gives its receipt."""
        account, eth = self.account, self.web3.eth
        with self.asking():
            nonce = eth.get_transaction_count(account.address, "pending")
            signed = account.sign_transaction(call.build_transaction({"from": account.address, "nonce": nonce}))
            mined = eth.wait_for_transaction_receipt(eth.send_raw_transaction(signed.raw_transaction), MINED_SECONDS)
        if not mined.status:
            raise StageError(f"The transaction {mined.transactionHash.to_0x_hex()} was reverted. Run this again.")
        return mined
