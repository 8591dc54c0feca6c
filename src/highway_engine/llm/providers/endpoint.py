"""One model on one server."""

from urllib.parse import urlsplit

import msgspec

from highway_engine.settings.providers import variables_of


class Endpoint(msgspec.Struct, frozen=True):
    provider: str
    model: str
    url: str
    """Empty if it is left to Pydantic AI."""
    key: str | None
    context_tokens: int
    tenant_chosen: bool = False
    """The URL came from a workflow, so the outbound guard checks it and it gets no server key."""

    def __repr__(self) -> str:
        """`PROVIDER/NAME`. It must not show the key."""
        return f"{self.provider}/{self.model}"

    @property
    def host(self) -> str:
        try:
            return urlsplit(self.url).hostname or ""
        except ValueError:
            return ""

    @property
    def label(self) -> str:
        """The server as an error message names it, without any password in its URL."""
        place = f" at {urlsplit(self.url).netloc.rpartition('@')[2]}" if self.host else ""
        return f"The {self.provider} server{place}"

    @property
    def key_source(self) -> str:
        return "api_key" if self.tenant_chosen else variables_of(self.provider).key_variable

    @property
    def remedy_if_unreachable(self) -> str:
        source = "base_url" if self.tenant_chosen else variables_of(self.provider).url_variable
        if self.provider == "ollama":
            return f"Start it with `ollama serve`, or correct {source}."
        return f"Check that it is running, and that {source} is right."
