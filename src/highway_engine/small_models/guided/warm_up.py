"""The prompts that are worth caching before a conversation starts."""

from highway_engine.small_models.guided import acts, choice, form, replies, rows

PROMPTS = [
    choice.WHICH_TOOL.prompt,
    form.FORM,
    replies.ASK_FOR_ARGUMENTS,
    acts.AFTER_QUESTION.prompt,
    form.WHICH_PARAMETER.prompt,
    replies.LIST_RESULTS,
    acts.AFTER_LISTING.prompt,
    replies.REPORT_RESULT,
    rows.WHICH_ROW.prompt,
    replies.ANSWER_QUESTION,
    form.WHICH_OPTION.prompt,
]
"""In the order in which a conversation tends to need them."""
