"""The Hugging Face Hub, as a resource."""

from dagster import ConfigurableResource

from mindxtrain_assets.pipeline.hub import Hub


class HubResource(ConfigurableResource):
    """Pins and downloads models."""

    def client(self) -> Hub:
        return Hub()
