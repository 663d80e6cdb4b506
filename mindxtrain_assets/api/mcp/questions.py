"""The tools that change nothing. Each docstring is what an agent reads."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mindxtrain_assets.api.mcp.marking import Result, as_data
from mindxtrain_assets.api.model_pool import BASE, CHAMPION, POOL, model_named
from mindxtrain_assets.clients import http
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.extras.reasoning import examine_answer
from mindxtrain_assets.metrics import report
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.pipeline.run_folder import find_generation
from mindxtrain_assets.recipe.load import built_in_names, built_in_path, load_recipe
from mindxtrain_assets.registry import status as registry
from mindxtrain_assets.registry.audit.diff import diff
from mindxtrain_assets.registry.audit.search import full_id, search
from mindxtrain_assets.registry.audit.trace import trace
from mindxtrain_assets.release.serving.modelfile import Turn
from mindxtrain_assets.stages.gate.verdicts import last_verdict

Limit = Annotated[int, Field(ge=0, le=200)]


class Questions:
    def __init__(self, home: Path) -> None:
        self.home = home

    def status(self) -> Result:
        """Each project's champion, every generation's state, what is served, and the ledger's health."""
        return registry.status(self.home)

    def recipes(self, name: str = "") -> Result:
        """The built-in recipes. With a name, that recipe's YAML with every key."""
        if name:
            return {"name": name, "yaml": load_recipe(built_in_path(name)).snapshot()}
        return {"recipes": {each: load_recipe(built_in_path(each)).meta.description for each in built_in_names()}}

    def evaluation(self, generation: str, samples: Limit = 0) -> Result:
        """A generation's scores beside the base model and the baselines, its verdict, and any sample answers."""
        run = find_generation(self.home, generation)
        evaluated, verdict, scored = run.require("eval_report").summary, last_verdict(run), run.record("mei_score")
        shown = list(islice(read_jsonl(run.of("eval_report") / report.SAMPLES), samples))
        return {
            "scores": evaluated["scores"],
            "intervals": evaluated.get("intervals"),
            "against_baselines": report.about_baselines(evaluated),
            "definitions": explained(evaluated["scores"]["new"]),
            "mei": scored and scored.summary["score"],
            "gate": verdict and verdict.to_dict(),
        } | (as_data(shown) if shown else {})

    def compare(self, first: str, second: str) -> Result:
        """How two generations differ in recipe keys, rows and scores."""
        return diff(find_generation(self.home, first), find_generation(self.home, second))

    def search_rows(self, text: str, limit: Limit = 20) -> Result:
        """The rows that hold a plain text, in any letter case, with their ids and the generations that learned them."""
        found = search(self.home, text)
        return {"found": len(found)} | as_data(found[:limit])

    def trace_row(self, row_id: str) -> Result:
        """Where a row was read from, and what each generation did with it. The id's first 8 digits are enough."""
        return as_data(trace(self.home, [full_id(self.home, row_id)])[0])

    def verify(self, generation: str) -> Result:
        """Checks a generation's signature, and hashes its files again. `problems` names each file that differs."""
        findings = find_generation(self.home, generation).examined()[1]
        return findings.to_dict() | {"problems": findings.problems()}

    def chat(
        self,
        messages: Annotated[list[Turn], Field(min_length=1)],
        generation: Annotated[str, Field(description=f"A name, {CHAMPION} or {BASE}.")] = CHAMPION,
        max_tokens: Annotated[int, Field(ge=1)] = 256,
        temperature: Annotated[float, Field(ge=0, le=2)] = 0,
    ) -> Result:
        """Asks a model. The first question to each takes some seconds more, as the model is loaded."""
        to = POOL.backend_of(self.home, model_named(self.home, generation))
        body: Result = {"model": to.model, "messages": [turn.model_dump() for turn in messages]}
        body |= {"max_tokens": max_tokens, "temperature": temperature, "tool_choice": "none"}
        reply = http.send("POST", f"{to.url}/chat/completions", to.key, timeout=600, is_direct=True, json=body)
        (choice,) = reply["choices"]
        facts = {"model": to.name, "finish_reason": choice["finish_reason"], "usage": reply["usage"]}
        return facts | as_data(choice["message"]["content"])

    def examine_answer(self, answer: str, question: str = "") -> Result:
        """The reasoning pass: the chat backend lists an answer's claims, questions on them, and contradictions."""
        return as_data(examine_answer(self.home, answer, question))
