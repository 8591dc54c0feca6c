"""Hosted services on loopback, as their SDKs' source describes them.

Each thinks and calls `Clock`, and answers the result with "Noon.". Like the real one, it refuses a
request that is not signed in, or that does not bring its reasoning back.
"""

import json
import struct
import zlib
from dataclasses import dataclass

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from highway_engine.testing.model_server import BackgroundServer, QuietHandler

KEY = "the-operators-key"
THOUGHT, SEAL, ZONE = "Check it.", "c2VhbA==", {"zone": "UTC"}


def sse(chunks):
    name = lambda chunk: f"event: {chunk['type']}\n" if "type" in chunk else ""  # noqa: E731
    return [f"{name(chunk)}data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]


def responses(body):
    results = [item for item in body["input"] if item.get("type") == "function_call_output"]
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
    events = [("created", {"response": response | {"status": "in_progress", "output": []}})]
    if results:
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        delta = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "delta": "Noon."}
        events += [("output_item.added", {"output_index": 0, "item": item})]
        events += [("output_text.delta", delta)]
    else:
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        summary = {"item_id": "rs_1", "output_index": 0, "summary_index": 0}
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "Clock"}
        arguments = {"item_id": "fc_1", "output_index": 1, "delta": json.dumps(ZONE)}
        events += [
            ("output_item.added", {"output_index": 0, "item": thought}),
            (
                "reasoning_summary_part.added",
                summary | {"part": {"type": "summary_text", "text": ""}},
            ),
            ("reasoning_summary_text.delta", summary | {"delta": THOUGHT}),
            (
                "output_item.done",
                {"output_index": 0, "item": thought | {"encrypted_content": SEAL}},
            ),
            ("output_item.added", {"output_index": 1, "item": call | {"arguments": ""}}),
            ("function_call_arguments.delta", arguments),
        ]
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": 107,
    }
    end = response | {"status": "completed", "output": [], "usage": usage}
    events.append(("completed", {"response": end}))
    return sse(
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(events)
    )


def chat_completions(thought, **more_in_call):
    def stream(body):
        function = {"name": "Clock", "arguments": json.dumps(ZONE)}
        call = {"index": 0, "id": "abcDEF123", "type": "function", "function": function}
        has_result = any(message["role"] == "tool" for message in body["messages"])
        deltas = (
            [{"content": "Noon."}]
            if has_result
            else [thought, {"tool_calls": [call | more_in_call]}]
        )
        head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        last = {"index": 0, "delta": {}, "finish_reason": "stop" if has_result else "tool_calls"}
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 7,
            "total_tokens": 107,
            "prompt_tokens_details": {"cached_tokens": 60},
            "prompt_cache_hit_tokens": 60,
        }
        chunks = [head | {"choices": [choice]} for choice in choices]
        return sse([*chunks, head | {"choices": [last], "usage": usage}])

    return stream


def messages(body):
    counts = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    start = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": counts}
    events = [{"type": "message_start", "message": start | {"model": body["model"]}}]
    has_result = "tool_result" in json.dumps(body["messages"])
    thinking = [
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": THOUGHT},
        {"type": "signature_delta", "signature": SEAL},
    ]
    call = [
        {"type": "tool_use", "id": "toolu_1", "name": "Clock", "input": {}},
        {"type": "input_json_delta", "partial_json": json.dumps(ZONE)},
    ]
    text = [{"type": "text", "text": ""}, {"type": "text_delta", "text": "Noon."}]
    for index, (block, *deltas) in enumerate([text] if has_result else [thinking, call]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "end_turn" if has_result else "tool_use"}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}})
    return [*sse(events[:-1]), b"".join(sse([events[-1], {"type": "message_stop"}]))]


def generate_content(body):
    call = {"functionCall": {"name": "Clock", "args": ZONE}, "thoughtSignature": SEAL}
    has_result = "functionResponse" in json.dumps(body["contents"])
    parts = [{"text": "Noon."}] if has_result else [{"text": THOUGHT, "thought": True}, call]
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 4,
        "thoughtsTokenCount": 3,
        "totalTokenCount": 107,
    }
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
    return sse([*chunks, {"candidates": [last], "usageMetadata": usage}])


def converse(body):
    def delta(index, **fields):
        return "contentBlockDelta", {"contentBlockIndex": index, "delta": fields}

    has_result = "toolResult" in json.dumps(body["messages"])
    start = {"toolUse": {"toolUseId": "tooluse_1", "name": "Clock"}}
    calling = [
        delta(0, reasoningContent={"text": THOUGHT}),
        delta(0, reasoningContent={"signature": SEAL}),
        ("contentBlockStart", {"contentBlockIndex": 1, "start": start}),
        delta(1, toolUse={"input": json.dumps(ZONE)}),
    ]
    usage = {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 7, "totalTokens": 107}
    events = [("messageStart", {"role": "assistant"})]
    events += [delta(0, text="Noon.")] if has_result else calling
    end = [
        ("messageStop", {"stopReason": "end_turn" if has_result else "tool_use"}),
        ("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}),
    ]
    return [*(_aws_frame(*event) for event in events), b"".join(_aws_frame(*e) for e in end)]


def _aws_frame(kind, event):
    headers = b""
    for name, value in {":message-type": "event", ":event-type": kind}.items():
        headers += bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value))
        headers += value.encode()
    payload = json.dumps(event).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


@dataclass
class Vendor:
    model: str
    path: str
    stream: object
    """Gives the pieces of the reply to a request's body. The last piece has the end marker."""
    variables: dict
    login: tuple[str, str] = ("authorization", f"Bearer {KEY}")
    wants_back: str = SEAL


def _variables(prefix, path=""):
    return {f"{prefix}_BASE_URL": "{url}" + path, f"{prefix}_API_KEY": KEY}


_REASONING_CONTENT = chat_completions({"reasoning_content": THOUGHT})
_DETAIL = {"type": "reasoning.text", "text": THOUGHT, "signature": SEAL, "index": 0}
_MISTRAL_THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
_CLAUDE_ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
_GEMINI = "models/gemini-3-pro-preview:streamGenerateContent?alt=sse"

VENDORS = {
    "openai-responses": Vendor("gpt-5.4", "/v1/responses", responses, _variables("OPENAI", "/v1")),
    "azure": Vendor(
        "gpt-4o",
        "/openai/deployments/gpt-4o/chat/completions?api-version=2024-10-21",
        _REASONING_CONTENT,
        {
            "AZURE_OPENAI_ENDPOINT": "{url}",
            "AZURE_OPENAI_API_KEY": KEY,
            "OPENAI_API_VERSION": "2024-10-21",
        },
        ("api-key", KEY),
        wants_back="",
    ),
    "anthropic": Vendor(
        "claude-sonnet-4-6",
        "/v1/messages",
        messages,
        _variables("ANTHROPIC"),
    ),
    "bedrock": Vendor(
        _CLAUDE_ON_BEDROCK,
        f"/model/{_CLAUDE_ON_BEDROCK.replace(':', '%3A')}/converse-stream",
        converse,
        {
            "BEDROCK_BASE_URL": "{url}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        },
        ("authorization", "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/"),
    ),
    "google": Vendor(
        "gemini-3-pro-preview",
        f"/v1beta/{_GEMINI}",
        generate_content,
        _variables("GOOGLE"),
        ("x-goog-api-key", KEY),
    ),
    "google-cloud": Vendor(
        "gemini-3-pro-preview",
        f"/v1beta1/projects/shop/locations/us-central1/publishers/google/{_GEMINI}",
        generate_content,
        {
            "GOOGLE_CLOUD_BASE_URL": "{url}",
            "GOOGLE_CLOUD_PROJECT": "shop",
            "GOOGLE_APPLICATION_CREDENTIALS": "{service_account}",
            "NO_GCE_CHECK": "true",
        },
        ("authorization", "Bearer granted-token"),
    ),
    "gemini": Vendor(
        "gemini-3-pro-preview",
        "/v1beta/openai/chat/completions",
        chat_completions(
            {"reasoning_content": THOUGHT}, extra_content={"google": {"thought_signature": SEAL}}
        ),
        _variables("GEMINI", "/v1beta/openai"),
    ),
    "mistral": Vendor(
        "magistral-medium-latest",
        "/v1/chat/completions",
        chat_completions({"content": [_MISTRAL_THOUGHT]}),
        _variables("MISTRAL"),
        wants_back=THOUGHT,
    ),
    "deepseek": Vendor(
        "deepseek-reasoner",
        "/chat/completions",
        _REASONING_CONTENT,
        _variables("DEEPSEEK"),
        wants_back=f'"reasoning_content": "{THOUGHT}"',
    ),
    "openrouter": Vendor(
        "anthropic/claude-sonnet-4.5",
        "/api/v1/chat/completions",
        chat_completions({"reasoning": THOUGHT, "reasoning_details": [_DETAIL]}),
        _variables("OPENROUTER", "/api/v1"),
    ),
    "grok": Vendor(
        "grok-3-mini",
        "/v1/chat/completions",
        _REASONING_CONTENT,
        _variables("XAI", "/v1"),
        wants_back="",
    ),
    "qwen": Vendor(
        "qwen-plus",
        "/v1/chat/completions",
        _REASONING_CONTENT,
        _variables("DASHSCOPE", "/v1"),
        wants_back="",
    ),
}


class VendorServer(BackgroundServer):
    def __init__(self, provider):
        super().__init__(_Handler)
        self.provider, self.vendor = provider, VENDORS[provider]
        self.bodies, self.headers = [], []
        self.fails_with = None
        """A status and a body, for every request."""
        self.leaves_out_the_end = False
        self.last_event = None
        """In place of the stream's own end."""

    def env(self, folder):
        account = folder / "service-account.json"
        if self.provider == "google-cloud":
            account.write_text(json.dumps(_service_account(f"{self.url}/token")))
        variables = self.vendor.variables.items()
        return {
            "HWE_MODEL": f"{self.provider}/{self.vendor.model}",
            **{
                name: text.format(url=self.url, service_account=account) for name, text in variables
            },
        }


def _service_account(token_uri):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "type": "service_account",
        "project_id": "shop",
        "client_email": "engine@shop.test",
        "private_key": key.decode(),
        "token_uri": token_uri,
    }


class _Handler(QuietHandler):
    def do_POST(self):
        server, vendor = self.server, self.server.vendor
        if self.path == "/token":
            self.rfile.read(int(self.headers["content-length"]))
            return self._send_json(200, {"access_token": "granted-token", "expires_in": 3600})
        body = self.read_json()
        server.bodies.append(body)
        server.headers.append(self.headers)
        if failure := server.fails_with or self._complaint(json.dumps(body)):
            return self._send_json(*failure)
        pieces = vendor.stream(body)
        if server.last_event:
            pieces = [pieces[0], *sse([server.last_event])]
        self._send(200, "text/event-stream", pieces[:-1] if server.leaves_out_the_end else pieces)
        return None

    def _complaint(self, sent):
        vendor = self.server.vendor
        header, login = vendor.login
        if (self.path, vendor.path) == ("/v1/chat/completions", "/v1/responses"):
            return 400, {"error": {"message": "Tools are not supported. Use /v1/responses."}}
        if self.path != vendor.path:
            return 404, {"error": {"message": f"no route {self.path}"}}
        if not self.headers.get(header, "").startswith(login):
            return 401, {"error": {"message": "not signed in"}}
        if "12:00" in sent and vendor.wants_back not in sent:
            return 400, {"error": {"message": "the reasoning must be passed back"}}
        return None

    def _send_json(self, status, value):
        self._send(status, "application/json", [json.dumps(value).encode()])

    def _send(self, status, content_type, pieces):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(b"".join(pieces))
