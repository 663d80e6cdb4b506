"""What the classroom, boardroom and dojo said of a generation, as the ledger has it."""

from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.ledger import Entry


def review_of(registry: Registry, contest: str | None) -> Entry | None:
    reviews = (entry for entry in reversed(registry.entries) if entry.kind == "review")
    return next((entry for entry in reviews if contest and entry.details.get("contest") == contest), None)


def objections(registry: Registry, run: RunFolder, contest: str) -> list[str]:
    """Why the steps that its recipe asks for do not let it pass."""
    if not run.recipe().gate.is_reviewed:
        return []
    review = review_of(registry, contest)
    return list(review.details["objections"]) if review else ["it has not been reviewed"]
