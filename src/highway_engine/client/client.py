"""`Client` and `ChatHandle`, the blocking forms of `AsyncClient` and `AsyncChatHandle`."""

from typing import Any, Self

from highway_engine.client.async_client import AsyncClient
from highway_engine.client.blocking import Blocking, blocking, blocking_iterator, complete
from highway_engine.client.chat import AsyncChatHandle
from highway_engine.client.transports import BlockingTransport
from highway_engine.core.values import JsonObject


class _NeverSuspending(AsyncClient):
    _transport = BlockingTransport


class ChatHandle(Blocking[AsyncChatHandle]):
    """The conversation of one run."""

    @property
    def run_id(self) -> str:
        return self._async.run_id

    send = blocking(AsyncChatHandle.send)
    stream = blocking_iterator(AsyncChatHandle.stream)
    regenerate = blocking(AsyncChatHandle.regenerate)
    stream_regenerate = blocking_iterator(AsyncChatHandle.stream_regenerate)
    send_results = blocking(AsyncChatHandle.send_results)
    stream_results = blocking_iterator(AsyncChatHandle.stream_results)
    retry = blocking(AsyncChatHandle.retry)
    stream_retry = blocking_iterator(AsyncChatHandle.stream_retry)
    approve = blocking(AsyncChatHandle.approve)
    reject = blocking(AsyncChatHandle.reject)
    stream_decision = blocking_iterator(AsyncChatHandle.stream_decision)
    approvals = blocking(AsyncChatHandle.approvals)
    history = blocking(AsyncChatHandle.history)
    stop = blocking(AsyncChatHandle.stop)
    end = blocking(AsyncChatHandle.end)


class Client(Blocking[AsyncClient]):
    """The API at `url` (default: API_URL), as the tenant of `token` (default: API_TOKEN).

    Requests are resent for `retry_seconds` through restarts and 503s, and take effect once.
    Threads may share one client.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, retry_seconds: float = 30
    ) -> None:
        super().__init__(_NeverSuspending(url, token, retry_seconds=retry_seconds))
        self.url = self._async.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_chat(
        self, workflow: JsonObject | str, inputs: JsonObject | None = None, **options: Any
    ) -> ChatHandle:
        """Start an agent, with the options of `submit`."""
        return ChatHandle(complete(self._async.start_chat(workflow, inputs, **options)))

    def chat(self, run_id: str) -> ChatHandle:
        """A handle on the conversation of a run. This sends no request."""
        return ChatHandle(self._async.chat(run_id))

    close = blocking(AsyncClient.close)
    request = blocking(AsyncClient.request)
    submit = blocking(AsyncClient.submit)
    run = blocking(AsyncClient.run)
    result = blocking(AsyncClient.result)
    runs = blocking_iterator(AsyncClient.runs)
    query = blocking(AsyncClient.query)
    steps = blocking(AsyncClient.steps)
    step = blocking(AsyncClient.step)
    events = blocking_iterator(AsyncClient.events)
    follow = blocking_iterator(AsyncClient.follow)
    update = blocking(AsyncClient.update)
    start_update = blocking(AsyncClient.start_update)
    follow_update = blocking_iterator(AsyncClient.follow_update)
    signal = blocking(AsyncClient.signal)
    take_over = blocking(AsyncClient.take_over)
    write_as_staff = blocking(AsyncClient.write_as_staff)
    give_back = blocking(AsyncClient.give_back)
    pause = blocking(AsyncClient.pause)
    resume = blocking(AsyncClient.resume)
    cancel = blocking(AsyncClient.cancel)
    retry = blocking(AsyncClient.retry)
    fork = blocking(AsyncClient.fork)
    resolve = blocking(AsyncClient.resolve)
    delete = blocking(AsyncClient.delete)
    approvals = blocking(AsyncClient.approvals)
    approval = blocking(AsyncClient.approval)
    approve = blocking(AsyncClient.approve)
    reject = blocking(AsyncClient.reject)
    user_token = blocking(AsyncClient.user_token)
    erase_user = blocking(AsyncClient.erase_user)
    usage = blocking(AsyncClient.usage)
    limits = blocking(AsyncClient.limits)
    set_limits = blocking(AsyncClient.set_limits)
    describe = blocking(AsyncClient.describe)
    attention = blocking(AsyncClient.attention)
    activity = blocking(AsyncClient.activity)
    queues = blocking(AsyncClient.queues)
    schedule = blocking(AsyncClient.schedule)
    schedules = blocking(AsyncClient.schedules)
    schedule_history = blocking(AsyncClient.schedule_history)
    change_schedule = blocking(AsyncClient.change_schedule)
    pause_schedule = blocking(AsyncClient.pause_schedule)
    resume_schedule = blocking(AsyncClient.resume_schedule)
    delete_schedule = blocking(AsyncClient.delete_schedule)
    upload = blocking(AsyncClient.upload)
    download = blocking(AsyncClient.download)
    delete_file = blocking(AsyncClient.delete_file)
    memories = blocking(AsyncClient.memories)
    set_memory = blocking(AsyncClient.set_memory)
    delete_memory = blocking(AsyncClient.delete_memory)
    delete_memories = blocking(AsyncClient.delete_memories)
    secrets = blocking(AsyncClient.secrets)
    set_secret = blocking(AsyncClient.set_secret)
    delete_secret = blocking(AsyncClient.delete_secret)
    set_webhook = blocking(AsyncClient.set_webhook)
    webhooks = blocking(AsyncClient.webhooks)
    deliveries = blocking(AsyncClient.deliveries)
    retry_deliveries = blocking(AsyncClient.retry_deliveries)
    pause_webhook = blocking(AsyncClient.pause_webhook)
    resume_webhook = blocking(AsyncClient.resume_webhook)
    delete_webhook = blocking(AsyncClient.delete_webhook)
