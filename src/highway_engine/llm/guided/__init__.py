"""Tool calling for a model that cannot do it alone. `docs/models.md` explains the steps."""

from highway_engine.llm.guided import choice, form, responses, rows, speech
from highway_engine.llm.guided.speech import as_plain_chat
from highway_engine.llm.guided.turn import guide

PROMPTS = [
    choice.TOOL.prompt,
    form.FORM,
    speech.ASKING,
    responses.TO_QUESTION.prompt,
    form.ROLE.prompt,
    speech.LISTING,
    responses.TO_OFFER.prompt,
    speech.TELLING,
    rows.ITEM.prompt,
    speech.ANSWERING,
    form.CATEGORY.prompt,
]
"""In the order in which a conversation tends to need them."""

__all__ = ["PROMPTS", "as_plain_chat", "guide"]
