"""Small chat templates, one in each shape that today's models have."""

import copy

from support.models import tokenizer

EARLIER = "{% for m in messages %}<{{ m.role }}>"
TURN = "{{ m.content }}</s>\n{% endfor %}"
LAST_ANSWER = "{% if loop.last and m.role == 'assistant' %}"
EMPTY = "<think>\n\n</think>\n\n"


def prompting(text):
    return "{% if add_generation_prompt %}" + text + "{% endif %}"


HEADER = EARLIER + TURN + prompting("<assistant>")
# By name: the template, and what stands right before an answer.
SHAPES = {
    "header": (HEADER, "</s>\n<assistant>"),
    "empty block": (
        EARLIER + LAST_ANSWER + EMPTY + "{% endif %}" + TURN + prompting("<assistant>"),
        f"<assistant>{EMPTY}",
    ),
    "open block": (
        EARLIER + LAST_ANSWER + EMPTY + "{% endif %}" + TURN + prompting("<assistant><think>\n"),
        f"<assistant>{EMPTY}",
    ),
    "open block, bare answer": (
        EARLIER + TURN + prompting("<assistant><think>\n"),
        "</s>\n<assistant>",
    ),
    "channel": (
        EARLIER
        + "{% if m.role == 'assistant' %}<channel>final{% endif %}<message>"
        + TURN
        + prompting("<assistant>"),
        "<assistant><channel>final<message>",
    ),
    "colon": (
        "{% for m in messages %}{{ m.role | title }}: {{ m.content | trim }}\n\n{% endfor %}"
        + prompting("Assistant:"),
        "\n\nAssistant: ",
    ),
}
DATED = "Today is {{ strftime_now('%d %b %Y') }}.\n" + HEADER
REFUSES_SYSTEM = "{{ raise_exception('no') if messages[0].role == 'system' }}" + HEADER
DROPS_SYSTEM = HEADER.replace("in messages", "in messages if m.role != 'system'")
SYSTEM_IN_LAST_TURN = DROPS_SYSTEM.replace(
    "{{ m.content }}",
    "{{ messages[0].content if loop.last and m.role == 'user' and messages[0].role == 'system' }}"
    "{{ m.content }}",
)
DROPS_TURNS = HEADER.replace("in messages", "in messages[-2:]")


def with_template(template):
    changed = copy.deepcopy(tokenizer())
    changed.chat_template = template
    return changed
