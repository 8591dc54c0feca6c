"""A model loaded by mistral.rs, kept within a bounded amount of memory.

On a CPU, mistral.rs 0.9 caches every sequence that finishes and never evicts one, which is 100 MB
a request. So no answer is allowed to finish: its grammar demands a long filler (the tail)
after it, and we stop reading when that begins. Only prefixes that `PrefixCache` picks do finish.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mistralrs

from highway_engine.core.values import JsonObject, decode
from highway_engine.llm.schemas import compact
from highway_engine.small_models.local.prefixes import MAX_BLOCKS, Chat, PrefixCache

_TAIL = "\x1e"
_TAIL_LENGTH = 500
_TEMPLATE_TOKENS = 5  # around each message
# Every token costs the same, so JSON gets no indentation.
_JSON_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,
}


class LoadedModel:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._end_tokens = _end_tokens(folder)
        self._load()

    def answer(
        self, chat: Chat, schema: JsonObject | None, temperature: float, max_tokens: int
    ) -> Iterator[JsonObject]:
        """The reply as Ollama would stream it. A prompt that is too long is a ValueError."""
        prompt_tokens = sum(self._count(message["content"]) + _TEMPLATE_TOKENS for message in chat)
        room = self._runner.max_sequence_length() - prompt_tokens
        if room <= 0:
            raise ValueError("the input length exceeds the context length")
        self._cache_start_of(chat)
        chunks = self._send(
            chat,
            stream=True,
            temperature=temperature,
            max_tokens=max_tokens + _TAIL_LENGTH,
            ignore_eos=True,
            grammar_type="lark",
            grammar=self._grammar(schema),
        )
        reason, written = "length", 0
        for written, chunk in enumerate(chunks, 1):
            text, tail, _ = (chunk.choices[0].delta.content or "").partition(_TAIL)
            yield {"message": {"content": text}}
            if tail:
                reason = "stop"
            if tail or written >= min(max_tokens, room):
                break
        del chunks
        counts = {"prompt_eval_count": prompt_tokens, "eval_count": written}
        yield {"done": True, "done_reason": reason, **counts}

    def _load(self) -> None:
        self._runner: Any = None  # frees the old weights first
        self._prefixes = PrefixCache()
        which: Any = mistralrs.Which.Plain(model_id=str(self._folder))
        self._runner = mistralrs.Runner(
            which, in_situ_quant="Q8_0", max_seqs=1, token_source="none"
        )

    def _cache_start_of(self, chat: Chat) -> None:
        if self._prefixes.blocks >= MAX_BLOCKS:
            self._load()  # the only way to empty the cache
        if start := self._prefixes.worth_caching(chat):
            self._send(start, max_tokens=1)

    def _send(self, chat: Chat, **options: Any) -> Any:
        request = mistralrs.ChatCompletionRequest(messages=chat, model="default", **options)
        return self._runner.send_chat_completion_request(request)

    def _count(self, text: str) -> int:
        return len(self._runner.tokenize_text(text, False, None)) if text else 0

    def _grammar(self, schema: JsonObject | None) -> str:
        if schema is None:
            answer = rf"/[^\x1e]+/ <[{','.join(map(str, self._end_tokens))}]>"
        else:
            answer = f"%json {compact(schema | {'x-guidance': _JSON_STYLE})}"
        return rf"start: {answer} /\x1e{{{_TAIL_LENGTH}}}/"


def _end_tokens(folder: Path) -> list[int]:
    settings = folder / "generation_config.json"
    ids = decode((settings if settings.exists() else folder / "config.json").read_bytes())
    tokens = ids["eos_token_id"]
    return tokens if isinstance(tokens, list) else [tokens]
