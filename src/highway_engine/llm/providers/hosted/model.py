"""A hosted model. Pydantic AI speaks its API; retries, metering and the guard stay the engine's."""

from typing import Any, cast

from msgspec.structs import replace
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from highway_engine.core.steps import current_step
from highway_engine.llm.errors import RequestRejected
from highway_engine.llm.messages import ProviderData, Reply
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.failures import FieldRefused, cut_off
from highway_engine.llm.providers.hosted.clients import SdkTransport, current_request, open_model
from highway_engine.llm.providers.hosted.failures import translated
from highway_engine.llm.providers.hosted.messages import (
    FRESH_START,
    to_history,
    to_send_back,
    write_delta,
)
from highway_engine.llm.providers.partial import PartialCall, PartialReply
from highway_engine.llm.providers.placeholders import placeholder_bytes
from highway_engine.llm.schemas import portable_parameters, without_none
from highway_engine.settings import AllowedHosts


class HostedModel:
    def __init__(self, endpoint: Endpoint, guard: AllowedHosts | None, timeout: int) -> None:
        self.name, self.context_tokens = str(endpoint), endpoint.context_tokens
        self._endpoint, self._timeout = endpoint, timeout
        self._transport = SdkTransport(endpoint, guard)
        self._model = open_model(endpoint, self._transport, timeout)
        self._profile = self._model.profile

    async def generate(self, request: ModelRequest) -> Reply:
        try:
            return await self._ask(request)
        except RequestRejected as error:
            is_about_temperature = isinstance(error, FieldRefused) and "temperature" in error.fields
            if is_about_temperature and request.temperature is not None:
                return await self.generate(replace(request, temperature=None))
            if (plain := self._without_extras(request)) == request:
                raise
        request.on_discard()
        reply = await self._ask(plain)
        data = reply.message.data_from(self.name) | {FRESH_START: True}
        return replace(reply, provider_data=ProviderData(self.name, data))

    def _without_extras(self, request: ModelRequest) -> ModelRequest:
        """The engine enforces a choice and a schema itself, and earlier thinking can go stale."""
        return replace(
            request,
            messages=[
                replace(message, provider_data=None) if message.data_from(self.name) else message
                for message in request.messages
            ],
            tool_choice="auto" if request.tool_choice == "required" else request.tool_choice,
            output_schema=None if self._output(request) else request.output_schema,
        )

    async def _ask(self, request: ModelRequest) -> Reply:
        partial = PartialReply(self.name, request)
        token = current_request.set(request)
        try:
            await self._stream(request, partial)
            return partial.finish()
        except BaseException as error:
            if partial.has_begun:
                request.on_usage(partial.usage)
            if isinstance(error, Exception):
                raise translated(self._endpoint, error, self._timeout) from None
            raise
        finally:
            current_request.reset(token)

    async def _stream(self, request: ModelRequest, partial: PartialReply) -> None:
        async with model_request_stream(
            self._model,
            to_history(request.messages, self.name, await self._contents(request)),
            model_settings=self._settings(request),
            model_request_parameters=self._parameters(request),
            instrument=False,
        ) as stream:
            try:
                async for event in stream:
                    write_delta(event, partial.write)
            finally:
                usage = stream.usage
                cached = usage.cache_read_tokens, usage.cache_write_tokens
                partial.count(usage.input_tokens, usage.output_tokens, *cached)
            response = stream.get()

        details = response.provider_details or {}
        if not self._has_ended(response):
            raise cut_off(self._endpoint)
        partial.ended, partial.stop_reason = True, response.finish_reason or ""
        partial.refusal = str(details.get("refusal") or "")
        partial.calls = [
            PartialCall(c.tool_call_id, c.tool_name, c.args) for c in response.tool_calls
        ]
        partial.to_send_back = to_send_back(response)

    async def _contents(self, request: ModelRequest) -> dict[str, bytes]:
        files = [file for message in request.messages for file in message.attachments]
        if not files or self._transport.is_in_use:
            return {file.file_id: placeholder_bytes(file) for file in files}
        read = current_step().services.files.read
        return {file.file_id: (await read(file.file_id)).data for file in files}

    def _has_ended(self, response: ai.ModelResponse) -> bool:
        """Whether the provider said why the reply ends. Without that, the stream was cut."""
        # For Chat Completions, Pydantic AI assumes "stop" if no reason came.
        no_reason = (None, "stop") if isinstance(self._model, OpenAIChatModel) else (None,)
        has_own_reason = "finish_reason" in (response.provider_details or {})
        has_reason = has_own_reason or response.finish_reason not in no_reason
        return has_reason and response.state == "complete"

    def _settings(self, request: ModelRequest) -> ModelSettings:
        settings: dict[str, Any] = {
            "max_retries": 0,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "thinking": False if request.thinking is False else request.effort or request.thinking,
            "tool_choice": request.tool_choice if request.tools else None,
            # Writing to a cache costs extra, so a one-off question is not cached.
            "cache": True if request.tools or len(request.messages) > 2 else None,
            "extra_headers": dict(request.headers) or None,
            "extra_body": request.extra_body or None,
        }
        if self._endpoint.provider == "bedrock":
            settings["bedrock_additional_model_requests_fields"] = settings["extra_body"]
        elif isinstance(self._model, OpenAIResponsesModel):
            settings["openai_store"] = False  # or OpenAI would keep a copy of each conversation
        for name in ("max_retries", "extra_body"):
            if name in self._model.unsupported_settings:
                del settings[name]
        return cast(ModelSettings, without_none(settings))

    def _parameters(self, request: ModelRequest) -> ModelRequestParameters:
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description or None,
                parameters_json_schema=portable_parameters(tool.parameters),
                strict=False,  # the engine checks arguments, and strict schemas have many limits
            )
            for tool in request.tools
        ]
        output = self._output(request)
        return ModelRequestParameters(
            function_tools=tools, output_mode="native" if output else "text", output_object=output
        )

    def _output(self, request: ModelRequest) -> OutputObjectDefinition | None:
        """The schema is in the prompt anyway. This has the provider hold the model to it."""
        schema = request.output_schema
        is_supported = self._profile.get("supports_json_schema_output")
        if is_supported and schema and schema.get("type") == "object":
            return OutputObjectDefinition(schema, name="answer")
        return None
