"""One partition for each generation."""

import warnings

from dagster import DynamicPartitionsDefinition, PreviewWarning

# Per-partition asset checks are a preview feature; the Dagster version is pinned for them.
warnings.filterwarnings("ignore", category=PreviewWarning)

generations = DynamicPartitionsDefinition(name="generation")
