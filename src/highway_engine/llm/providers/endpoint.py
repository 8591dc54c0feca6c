"""One model on one server."""

from urllib.parse import urlsplit

import msgspec

from highway_engine.settings.models import PROVIDER_VARIABLES


class Endpoint(msgspec.Struct, frozen=True):
    provider: str
    model: str
    url: str
    key: str | None
    context_tokens: int
    tenant_chosen: bool = False
    """The URL came from a workflow, so the outbound guard checks it and it gets no server key."""

    def __repr__(self) -> str:
        """`PROVIDER/NAME`. It must not show the key."""
        return f"{self.provider}/{self.model}"

    @property
    def label(self) -> str:
        """The server as an error message names it, without any password in its URL."""
        return f"The {self.provider} server at {urlsplit(self.url).netloc.rpartition('@')[2]}"

    @property
    def key_source(self) -> str:
        return "api_key" if self.tenant_chosen else PROVIDER_VARIABLES[self.provider].key_variable

    @property
    def remedy_if_unreachable(self) -> str:
        source = PROVIDER_VARIABLES[self.provider].url_variable
        source = "base_url" if self.tenant_chosen else source
        if self.provider == "ollama":
            return f"Start it with `ollama serve`, or correct {source}."
        return f"Check that it is running, and that {source} is right."
