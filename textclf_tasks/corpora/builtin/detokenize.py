"""Undoes the tokenisation of the source files, which no language model saw in training."""

import html
import re

_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_QUOTES = {"``": '"', "''": '"', "`": "'"}
_OPENERS = {"(", "[", "{", "``", "`", "$", "#"}
_CLOSERS = re.compile(r"[.,;:!?%)\]}]+|''?|n't|'(s|re|ve|ll|d|m)", re.IGNORECASE)
_SPLIT_ENTITY = re.compile(r"(&#?\w+) ;")
_SPLIT_NUMBER = re.compile(r"\b(\d{1,3}) (\.(?= \d)|,(?= \d{3}\b)|:(?= \d\d\b)) ")


def unescape(token: str) -> str:
    """Returns a Penn Treebank leaf as it stood in the text."""
    return _ESCAPES.get(token, token).replace("\\/", "/").replace("\\*", "*")


def detokenize(text: str) -> str:
    text = _SPLIT_ENTITY.sub(lambda entity: html.unescape(f"{entity[1]};"), text)
    text = _SPLIT_NUMBER.sub(r"\1\2", text)
    tokens = []
    glue = True
    in_quotes = False
    for token in map(unescape, text.split()):
        opens, closes = token in _OPENERS, bool(_CLOSERS.fullmatch(token))
        if token == '"':
            opens, closes = not in_quotes, in_quotes
        if token.count('"') % 2:
            in_quotes = not in_quotes
        tokens.append(("" if glue or closes else " ") + _QUOTES.get(token, token))
        glue = opens
    return "".join(tokens)
