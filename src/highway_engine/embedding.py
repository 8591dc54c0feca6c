"""`EngineApp`: the API and a worker inside an application's own ASGI server."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from types import FrameType
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from highway_engine.api.app import create_app
from highway_engine.api.responses import failure
from highway_engine.api.sign_in import SignIn, SignInFunction
from highway_engine.core.errors import InvalidInput, Unavailable
from highway_engine.core.registry import Registry, default_registry
from highway_engine.engine import Engine
from highway_engine.runtimes.shared import watchdog
from highway_engine.service.context import Service
from highway_engine.settings import Settings
from highway_engine.telemetry.observing import observing, traces_if_configured


class EngineApp:
    """An ASGI application to mount in FastAPI or Starlette, whose lifespan must enter `lifespan`.

    `sign_in` names the user of a request that has no token of the engine's. Those users belong to
    `tenant_id`. The other `options`, such as `deps` and `model`, are those of `Engine.open`.
    """

    def __init__(
        self,
        *,
        tenant_id: str | None = None,
        sign_in: SignInFunction | None = None,
        worker: bool = True,
        settings: Settings | None = None,
        registry: Registry = default_registry,
        **options: Any,
    ) -> None:
        if sign_in and not tenant_id:
            raise InvalidInput("With `sign_in`, give the `tenant_id` that its users belong to.")
        self._tenant_id = tenant_id
        self._sign_in = sign_in
        self._has_worker = worker
        self._settings = settings
        self._registry = registry
        self._options = options
        self._app: ASGIApp | None = None

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """Serve until the block ends. Then the worker finishes its steps and hands over."""
        async with AsyncExitStack() as stack:
            settings = self._settings or Settings.from_environment()
            engine = await stack.enter_async_context(
                Engine.open(settings, self._registry, **self._options)
            )
            if traces := traces_if_configured(engine.store, settings):
                await stack.enter_async_context(observing(engine.store, engine.context, traces))
            service = Service(engine)
            stack.callback(service.watcher.close)
            stack.enter_context(_on_shutdown_signal(service.watcher.close))
            if self._has_worker:
                stack.enter_context(watchdog.watching())
                await stack.enter_async_context(engine.working())
            sign_in = None
            if self._sign_in and self._tenant_id:
                await engine.store.tokens.add_tenant(self._tenant_id)
                sign_in = SignIn(self._sign_in, self._tenant_id, settings.cors_origins)
            self._app = create_app(service, sign_in)
            try:
                yield
            finally:
                self._app = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        advice = "The engine is not running. Enter `EngineApp.lifespan` in the app's lifespan."
        await (self._app or failure(Unavailable(advice)))(scope, receive, send)


@contextmanager
def _on_shutdown_signal(callback: Callable[[], None]) -> Iterator[None]:
    """A server waits for open streams before it ends the lifespan, so they must end sooner."""
    loop = asyncio.get_running_loop()
    is_main = threading.current_thread() is threading.main_thread()
    found = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
    servers_own = {number: handler for number, handler in found.items() if callable(handler)}

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(callback)
        servers_own[signal.Signals(number)](number, frame)

    for number in servers_own:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in servers_own.items():
            signal.signal(number, handler)
