"""Replies of a decision API, in the format of the request."""

import zlib


def questions_in(body):
    """Each question's name, and its options in their order; None for a yes-or-no question."""
    if "state" in body:
        asked = body["questions"].items()
        return {name: list(q["criteria"]) if q["type"] == "choice" else None for name, q in asked}
    return {
        q["name"]: [each["value"] for each in q["choices"]] if q["type"] == "choice" else None
        for q in body["questions"]
    }


def text_in(body):
    return body.get("state", body.get("input"))


def by_text(text, name, options):
    """Rounded probabilities that follow from the text, whatever the options' order."""
    weights = {
        each: zlib.crc32(f"{text}{name}{each}".encode()) % 100 + 1 for each in options or "yn"
    }
    shares = {each: round(weight / sum(weights.values()), 4) for each, weight in weights.items()}
    return shares if options else shares["y"]


def decision(body, decide=by_text):
    """`decide` gives the options' probabilities, that of yes, or None. The last of equals wins."""
    is_system_one, answers = "state" in body, {}
    for name, options in questions_in(body).items():
        shares = decide(text_in(body), name, options)
        if shares is None:
            answers[name] = {"type": "refusal"}
        elif options is None:
            kind, key = ("noul", "noul") if is_system_one else ("predicate", "probability")
            answers[name] = {"type": kind, key: shares}
        else:
            listed = [{"value": value, "probability": share} for value, share in shares.items()]
            answers[name] = {"type": "choice", "choice": max(reversed(shares), key=shares.get)}
            answers[name] |= {
                "confidence": 0.5,
                "probabilities": shares if is_system_one else listed,
            }
    usage = {"input_tokens": 50, "output_tokens": 4}
    if not is_system_one:
        answers = [answer | {"name": name} for name, answer in answers.items()]
        usage |= {"input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 0}}
        usage |= {"output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": 54}
    return 200, {"model": "m", "answers": answers, "usage": usage}
