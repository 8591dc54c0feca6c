"""The routes: one page, and a narrow window on the API for a visitor's own runs."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote
from uuid import UUID

from flask import Blueprint, Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException

from agentic_bot import WORKFLOWS
from agentic_bot.exact_json import ExactJson
from agentic_bot.highway import Highway, Refusal
from agentic_bot.visitors import Visitors, remember, user_id

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
MAX_REQUEST_BYTES = 2**20
MAX_UPLOAD_BYTES = 64 * 2**20  # the engine has a lower limit of its own
LISTED_CONVERSATIONS = 50
# These count against the visitor's limits, and may name files, which must be the visitor's own.
CHAT_SIGNALS = ("user_message", "regenerate", "retry_turn", "client_tool_results")
ENGINE_FILE = re.compile(r"[\w-]+(/[\w-]+)*\.(js|css)", re.ASCII)


def create_app(highway: Highway) -> Flask:
    app = Flask(__name__)
    app.json = ExactJson(app)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    visitors = Visitors(highway)
    app.register_blueprint(_conversations(highway, visitors), url_prefix="/api")
    app.register_blueprint(_files(visitors), url_prefix="/api/files")
    app.register_blueprint(_runs(highway, visitors), url_prefix="/api/workflows/<uuid:run_id>")

    @app.get("/")
    def page() -> Response:
        return remember(app.send_static_file("index.html"))

    @app.get("/healthz")
    def health() -> Response:
        return _success({})

    @app.get("/api/engine")
    def reach_engine() -> Response:
        highway.get("/workflows", page_size=1)  # Unlike /health, this tries the token.
        return _success({"has_worker": highway.get("/health")["status"] == "healthy"})

    @app.get("/engine/<path:name>")
    def timeline_component(name: str) -> Response:
        if not ENGINE_FILE.fullmatch(name):
            raise Refusal(404, "There is no such file.")
        file = highway.file(f"/console/{name}")
        return Response(file.content, content_type=file.headers["Content-Type"])

    @app.errorhandler(Refusal)
    def refused(error: Refusal) -> tuple[Response, int]:
        return jsonify(status="error", message=str(error)), error.status

    @app.errorhandler(HTTPException)
    def malformed(error: HTTPException) -> tuple[Response, int]:
        return jsonify(status="error", message=error.description), error.code or 500

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


def _conversations(highway: Highway, visitors: Visitors) -> Blueprint:
    routes = Blueprint("conversations", __name__)
    agents = {path.stem: json.loads(path.read_bytes()) for path in sorted(WORKFLOWS.glob("*.json"))}

    @routes.get("/agents")
    def list_agents() -> Response:
        return _success(
            [
                {"id": name, "name": agent["name"], "description": agent.get("description", "")}
                for name, agent in agents.items()
            ]
        )

    @routes.post("/conversations")
    def submit() -> Response:
        definition = agents.get(str(_body().get("agent")))
        if definition is None:
            raise Refusal(400, f"`agent` must be one of: {', '.join(agents)}.")
        submission = {"workflow_definition": definition, "user_id": user_id()}
        return remember(_success(highway.post("/workflows", submission, _idempotency_key())))

    @routes.get("/conversations")
    def list_conversations() -> Response:
        limit = request.args.get("limit", LISTED_CONVERSATIONS)
        page = visitors.api.get("/workflows", q=request.args.get("q"), page_size=limit)
        return _success(page["workflows"])

    return routes


def _files(visitors: Visitors) -> Blueprint:
    routes = Blueprint("files", __name__)

    @routes.post("")
    def upload() -> Response:
        # A form on another site cannot send a header, so it cannot upload for the visitor.
        if (name := request.headers.get("X-File-Name")) is None:
            raise Refusal(400, "The header X-File-Name is missing.")
        request.max_content_length = MAX_UPLOAD_BYTES
        content, content_type = request.get_data(), request.content_type or ""
        return remember(_success(visitors.api.upload(content, content_type, unquote(name))))

    @routes.get("/<uuid:file_id>")
    def download(file_id: UUID) -> Response:
        file = visitors.api.file(f"/files/{file_id}")
        # The engine chooses these so that no file runs as a page.
        headers = {name: file.headers[name] for name in ("Content-Type", "Content-Disposition")}
        return Response(file.content, headers=headers)

    return routes


def _runs(highway: Highway, visitors: Visitors) -> Blueprint:
    """The timeline and the controls need the app's token. The visitor's says whose run it is."""
    routes = Blueprint("runs", __name__)

    @routes.before_request
    def require_owner() -> None:
        visitors.require_owner(str((request.view_args or {})["run_id"]))

    @routes.get("")
    def show(run_id: UUID) -> Response:
        return _success(highway.get(f"/workflows/{run_id}"))

    @routes.get("/events")
    def events(run_id: UUID) -> Response:
        page = _position() | {"limit": request.args.get("limit")}
        return _success(highway.get(f"/workflows/{run_id}/events", **page))

    @routes.get("/events/stream")
    def stream(run_id: UUID) -> Response:
        chunks = highway.stream(str(run_id), **_position())
        return Response(
            _unnamed(chunks), mimetype="text/event-stream", headers={"X-Accel-Buffering": "no"}
        )

    @routes.post("/messages")
    def send_message(run_id: UUID) -> Response:
        # No need to wait: the reply comes on the stream.
        update = {"update_name": "user_message", "update_payload": _body(), "wait": False}
        return _success(
            visitors.api.post(f"/workflows/{run_id}/updates", update, _idempotency_key())
        )

    @routes.post("/<any(signals, pause, resume, cancel):action>")
    def control(run_id: UUID, action: str) -> Response:
        if action == "resume" and _is_restored(highway.get(f"/workflows/{run_id}")):
            raise Refusal(403, "Only an operator can resume a conversation restored from a backup.")
        body = _body()
        api = visitors.api if body.get("signal_name") in CHAT_SIGNALS else highway
        return _success(api.post(f"/workflows/{run_id}/{action}", body, _idempotency_key()))

    @routes.post("/<any(approve, reject):verdict>")
    def decide(run_id: UUID, verdict: str) -> Response:
        body = _body()
        approval = "/approvals/" + quote(str(body.pop("approval_key", None)), safe="")
        asked = highway.get(approval)
        if asked.get("root_run_id") != str(run_id):
            raise Refusal(404, "This conversation has no such approval.")
        if asked["kind"] != "tool_call" or asked.get("role"):
            raise Refusal(403, "An operator decides this approval, in the console.")
        if body.get("arguments") is None:
            return _success(visitors.api.post(f"{approval}/{verdict}", body))
        visitors.api.get(approval)  # A user's token cannot edit, but it finds only its own calls.
        return _success(highway.post(f"{approval}/{verdict}", body))

    return routes


def _success(data: Any) -> Response:
    return jsonify(status="success", data=data)


def _body() -> dict[str, Any]:
    """JSON only. A form on another site cannot send that, so it cannot act for the visitor."""
    body = request.get_json()
    if not isinstance(body, dict):
        raise Refusal(400, "The request's body must be a JSON object.")
    return body


def _position() -> dict[str, str | None]:
    """The last event that the page has read, and which tokens it wants of earlier replies."""
    return {name: request.args.get(name) for name in ("after", "after_at", "deltas")}


def _idempotency_key() -> str | None:
    """Keys belong to the tenant, which all visitors share, so each gets a prefix."""
    key = request.headers.get("X-Idempotency-Key")
    return f"{user_id()[:32]}-{key}" if key else None


def _is_restored(run: dict[str, Any]) -> bool:
    """It may repeat what it did after the backup was made, and a visitor cannot judge that."""
    return bool(run["error"] and run["error"]["code"] == "restored")


def _unnamed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Drop `event:` lines, since EventSource hears only the names that it knows beforehand."""
    yield b": open\n\n"
    partial: list[bytes] = []
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield re.sub(rb"(?m)^event:.*\n", b"", b"".join([*partial, chunk[:end]]))
            partial.clear()
        partial.append(chunk[end:])
