"""The `http` body. Its URL, headers and body are templates of the call, the user and secrets."""

import re
from collections.abc import Iterator
from decimal import Decimal
from urllib.parse import quote

import httpx2
import msgspec

from highway_engine.core.errors import EngineError, Interrupted, InvalidInput
from highway_engine.core.files import File, filename_in
from highway_engine.core.limits import is_header_name
from highway_engine.core.redaction import Secret, redact, redact_context, texts_in
from highway_engine.core.retry_after import retry_after
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, decode, encode, value_at
from highway_engine.outbound import fetch, parse_url
from highway_engine.outbound.fetch import DEFAULT_TIMEOUT, MAX_RESPONSE_BYTES, ResponseStatus
from highway_engine.settings import current_settings
from highway_engine.tools.files import with_files_stored
from highway_engine.tools.secrets import TemplateSecrets, excerpt
from highway_engine.tools.spec import HttpBody, McpBody, ToolError, ToolInvocation, UnreadableResult

_PLACEHOLDER = re.compile(r"\{\{\s*(?:(arguments|secrets|context)\.([^{}\s]+)|user_id)\s*\}\}")
_ORIGIN = re.compile(r"[^/]*(//[^/?#]*)?")
_FILE_TYPE = re.compile(
    r"(image|audio|video)/[^+]+|application/(pdf|zip|gzip|msword|vnd\.(openxml|oasis\.open)[^+]+)"
)
_MAX_RETRY_AFTER = 60


class ServiceBusy(ToolError):
    retryable = True
    retry_after: float | None = None


class FilledTemplates:
    """A tool's URL, headers and body, filled in for one call."""

    def __init__(
        self, body: HttpBody | McpBody, arguments: JsonObject, secrets: TemplateSecrets
    ) -> None:
        self.secrets = secrets
        self._body = body
        self._scopes: dict[str, JsonObject] = {"arguments": arguments, "secrets": secrets.values}
        # Looked up first, so that no request is sent in nobody's name.
        self._identity = {name: _of_identity(name) for name in _identity_names(_templates(body))}

    @classmethod
    async def load(cls, body: HttpBody | McpBody, arguments: JsonObject) -> "FilledTemplates":
        return cls(body, arguments, await TemplateSecrets.load(_names("secrets", _templates(body))))

    @property
    def url(self) -> str:
        return _PLACEHOLDER.sub(self._in_url, self._body.url)

    @property
    def headers(self) -> dict[str, str]:
        return {name.lower(): self.text(value) for name, value in self._body.headers.items()}

    def fill(self, template: Json) -> Json:
        if isinstance(template, dict):
            return {key: self.fill(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self.fill(item) for item in template]
        if not isinstance(template, str):
            return template
        whole = _PLACEHOLDER.fullmatch(template)
        return self._value(whole) if whole else self.text(template)

    def without_context(self, failure: Json) -> Json:
        """A service's error may quote the request, and the model must not see the context."""
        return redact(failure, map(Secret, texts_in(self._context_sent())))

    def redact_result(self, result: Json) -> Json:
        return redact_context(self.secrets.redact(result), self._context_sent())

    def _context_sent(self) -> list[Json]:
        return [value for name, value in self._identity.items() if name != "user_id"]

    def _value(self, placeholder: re.Match[str]) -> Json:
        if (name := _name_of(placeholder)) in self._identity:
            return self._identity[name]
        return self._scopes[placeholder[1]].get(placeholder[2])

    def text(self, template: str) -> str:
        return _PLACEHOLDER.sub(lambda found: as_text(self._value(found)), template)

    def _in_url(self, placeholder: re.Match[str]) -> str:
        text = as_text(self._value(placeholder))
        if placeholder.start() == 0:  # a secret that is itself a URL, as a webhook's is
            return text.strip()
        if "?" not in placeholder.string[: placeholder.start()] and text in ("", ".", ".."):
            raise ToolError(
                f"'{placeholder[2] or 'user_id'}' is part of a path, so it cannot be {text!r}."
            )
        return quote(text, safe="")


def with_idempotency_key(headers: dict[str, str]) -> dict[str, str]:
    return {"idempotency-key": current_step().idempotency_key} | headers


def check_endpoint(body: HttpBody | McpBody, parameters: JsonObject) -> None:
    templates = _templates(body)
    if any("{{" in _PLACEHOLDER.sub("", text) for text in texts_in(templates)):
        raise InvalidInput(
            "A placeholder here must be {{arguments.NAME}}, {{secrets.NAME}}, {{context.NAME}} "
            "or {{user_id}}."
        )
    for name in _names("arguments", templates):
        if name not in parameters.get("properties", {}):
            raise InvalidInput(f"'{name}' is not one of the tool's parameters.")
    origin = _ORIGIN.match(body.url)
    if origin and _names("arguments", origin[0]):
        raise InvalidInput("An argument cannot choose the URL's host. Put it after a '/'.")
    if origin and _identity_names(origin[0]):
        raise InvalidInput("The user or context cannot choose the URL's host. Put it after a '/'.")
    if not _PLACEHOLDER.match(body.url):
        parse_url(_PLACEHOLDER.sub("1", body.url))
    for name in body.headers:
        if not is_header_name(name):
            raise InvalidInput(f"{name!r} is not a valid name for a header.")


async def run_http(body: HttpBody, call: ToolInvocation) -> Json:
    filled = await FilledTemplates.load(body, call.arguments)
    url, headers, content = parse_url(filled.url), with_idempotency_key(filled.headers), None
    if body.body is None and body.method in ("GET", "DELETE"):
        placed = _names("arguments", _templates(body))
        url = with_query(url, {k: v for k, v in call.arguments.items() if k not in placed})
    else:
        content = encode(call.arguments if body.body is None else filled.fill(body.body))
        headers.setdefault("content-type", "application/json")
    timeout = call.tool.timeout or DEFAULT_TIMEOUT
    repeatable = call.tool.is_repeatable
    try:
        response = await fetch(
            body.method,
            str(url),
            allowed_hosts=current_settings().tools.allowed_hosts,
            headers=headers,
            content=content,
            timeout=timeout,
            max_bytes=_size_limit,
        )
    except EngineError as error:
        raise reported_error(error, repeatable=repeatable) from None
    if response.is_success and response.content and _is_file(response.headers):
        return await with_files_stored(_as_file(response))
    result = response_value(response, is_for_model=True)
    if response.is_success:
        return filled.redact_result(result)
    failure = status_error(response, filled.without_context(result), repeatable=repeatable)
    is_redirected = response.request.method != body.method or response.status_code == 303
    if is_redirected and not repeatable:
        # A service may act, then redirect to a receipt. Only fetching the receipt has failed.
        raise Interrupted(f"The request was delivered and redirected, and then {failure}")
    raise failure


def _is_file(headers: httpx2.Headers) -> bool:
    """Text stays text, whatever its type, so that secrets can be taken out of it."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "application/octet-stream":  # which some servers say of any response
        return "filename" in headers.get("content-disposition", "")
    return bool(_FILE_TYPE.fullmatch(media_type))


def _size_limit(headers: httpx2.Headers) -> int:
    return current_settings().files.max_bytes if _is_file(headers) else MAX_RESPONSE_BYTES


def _as_file(response: httpx2.Response) -> File:
    name = filename_in(response.headers.get("content-disposition", ""))
    return File(response.content, response.headers["content-type"], name)


def reported_error(error: EngineError, *, repeatable: bool) -> EngineError:
    """The error to report. A response that cannot be read does not show that nothing was done."""
    if not isinstance(error.details, ResponseStatus):
        return error
    if httpx2.codes.is_success(error.details.status):
        return UnreadableResult(str(error))
    return error if repeatable else Interrupted(str(error))


def response_value(response: httpx2.Response, *, is_for_model: bool = False) -> Json:
    """The body as JSON if it is JSON, and otherwise as text."""
    try:
        text = response.text
    except Exception:  # its charset names a codec, such as `hex`, that fails in a way of its own
        text = response.content.decode(errors="replace")
    text = text.removeprefix("\ufeff")
    signs = "json" in response.headers.get("content-type", ""), text.lstrip().startswith(("{", "["))
    # Code wants the same type every time, but a model is better served by the very words.
    return json_or_text(text, is_json=all(signs) if is_for_model else any(signs))


def json_or_text(text: str, *, is_json: bool = False) -> Json:
    """Unless it is known to be JSON, text stays text if parsing would change it, as `1.10`."""
    try:
        value = decode(text) if is_json else _decode_exactly(text)
    except (ArithmeticError, ValueError, RecursionError):
        return text
    is_kept = is_json or isinstance(value, dict | list) or encode(value).decode() == text.strip()
    return value if is_kept else text


def _exact_float(text: str) -> float:
    if str(Decimal(text)) != str(Decimal(repr(number := float(text)))):
        raise ValueError(text)
    return number


_decode_exactly = msgspec.json.Decoder(float_hook=_exact_float).decode


def status_error(response: httpx2.Response, body: Json, *, repeatable: bool) -> EngineError:
    status = response.status_code
    message = f"{response.url.host} answered {status} {response.reason_phrase}"
    message += f": {excerpt(body)}" if body else "."
    # A service may fail after it has acted, and a gateway may give up on one that still will.
    if status in (502, 504) or (status >= 500 and not repeatable):
        return Interrupted(message)
    if status in (408, 429) or status >= 500:
        busy = ServiceBusy(message)
        if (pause := retry_after(response.headers)) is not None:
            busy.retry_after = min(pause, _MAX_RETRY_AFTER)
        return busy
    return ToolError(message)


def with_query(url: httpx2.URL, values: JsonObject) -> httpx2.URL:
    """Add parameters to a URL. Those that it has already cannot be overridden."""
    pairs = [
        f"{quote(name, safe='')}={quote(as_text(item), safe='')}".encode()
        for name, value in values.items()
        if name not in url.params and value is not None
        for item in (value if isinstance(value, list) else [value])
    ]
    return url.copy_with(query=b"&".join(filter(None, [url.query, *pairs]))) if pairs else url


def as_text(value: Json) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else encode(value).decode()


def _templates(body: HttpBody | McpBody) -> Json:
    if isinstance(body, HttpBody):
        return [body.url, body.headers, body.body]
    credentials = [body.oauth.client_id, body.oauth.client_secret] if body.oauth else None
    return [body.url, body.headers, credentials]


def _names(scope: str, template: Json) -> list[str]:
    return [match[2] for match in _placeholders(template) if match[1] == scope]


def _identity_names(template: Json) -> list[str]:
    return [_name_of(match) for match in _placeholders(template) if match[1] in (None, "context")]


def _name_of(placeholder: re.Match[str]) -> str:
    return placeholder[0].strip("{}").strip()


def _of_identity(name: str) -> Json:
    """The run's `user_id`, or the value at a path such as `context.account.id`."""
    identity = current_step().run.identity
    value = value_at({"user_id": identity.user_id, "context": identity.context}, name)
    if value is None:
        raise ToolError(f"This tool needs `{name}`, and the run was started without it.")
    return value


def _placeholders(template: Json) -> Iterator[re.Match[str]]:
    return (match for text in texts_in(template) for match in _PLACEHOLDER.finditer(text))
