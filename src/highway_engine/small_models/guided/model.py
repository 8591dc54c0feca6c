"""Guidance as a `Model`, and the decision of when to use it."""

from datetime import datetime

import msgspec
from msgspec.structs import replace

from highway_engine.llm import Model, ModelRequest, Reply, ToolsUnsupported
from highway_engine.llm.enforcement import NativeToolsModel, force_tool_call
from highway_engine.llm.files import with_sendable_files
from highway_engine.llm.gateway import RoutedModel
from highway_engine.llm.model import WrapperModel
from highway_engine.small_models.guided.proposal import as_plain_chat
from highway_engine.small_models.guided.results import parse_results
from highway_engine.small_models.guided.turn import guide

_MAX_REMEMBERED = 1000


class GuidedModel(WrapperModel):
    """Has the wrapped model propose calls, and checks them. `now` is the user's time."""

    def __init__(self, wrapped: Model, now: datetime) -> None:
        super().__init__(wrapped)
        self._now = now

    async def generate(self, request: ModelRequest) -> Reply:
        plain = _PlainChatModel(self.wrapped, request)
        if request.callable_tools:
            guided = f"{self.name}, whose tool calls are guided by text alone,"
            messages = with_sendable_files(request.messages, guided, lambda file: False)
            request = replace(request, messages=messages)
            if request.tool_choice != "required":
                return await guide(plain, request, self._now)
        request = replace(request, messages=as_plain_chat(parse_results(request.messages)))
        if request.callable_tools:
            return await force_tool_call(plain, request)
        return await plain.generate(request)


class _PlainChatModel(WrapperModel):
    """Offers no tools and takes no calls, which the model's template may not have.

    Each request gets the headers and extra fields of the one that it helps to answer.
    """

    def __init__(self, wrapped: Model, original: ModelRequest) -> None:
        super().__init__(wrapped)
        self._extras = {"headers": original.headers, "extra_body": original.extra_body}

    async def generate(self, request: ModelRequest) -> Reply:
        request = replace(request, tools=(), thinking=False, **self._extras)
        return replace(await self.wrapped.generate(request), tool_calls=[])


class _GuidedIfNeededModel(WrapperModel):
    """Lets the model call tools itself, until its server says that it cannot."""

    def __init__(self, route: RoutedModel, now: datetime, refusals: set[int]) -> None:
        super().__init__(NativeToolsModel(route.model))
        self._route, self._now, self._refusals = route, now, refusals

    async def generate(self, request: ModelRequest) -> Reply:
        if not (self._refusals and self._key(request) in self._refusals):
            try:
                return await self.wrapped.generate(request)
            except ToolsUnsupported:
                if len(self._refusals) >= _MAX_REMEMBERED:
                    self._refusals.clear()
                self._refusals.add(self._key(request))
        return await GuidedModel(self._route.model, self._now).generate(request)

    def _key(self, request: ModelRequest) -> int:
        # An error may quote a tenant's tools, which could then fake a refusal for other tenants.
        return hash((self._route.server, self.name, msgspec.json.encode(request.tools)))


class Guidance:
    """Decides which of an engine's model calls are guided. `default` is `HWE_GUIDED`."""

    def __init__(self, default: bool | None) -> None:
        self._default = default
        self._refusals: set[int] = set()
        """Which models have refused which tools, so that they are not asked again."""

    def wrap(self, route: RoutedModel, guided: bool | None, now: datetime) -> Model:
        guided = self._default if guided is None else guided
        if guided is None and route.supports_tools:
            return _GuidedIfNeededModel(route, now, self._refusals)
        if guided or guided is None:
            return GuidedModel(route.model, now)
        return NativeToolsModel(route.model)
