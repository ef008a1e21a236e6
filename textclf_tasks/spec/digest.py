"""Short digests that are the same on every machine and Python version."""

import hashlib
import json


def digest(value: object, length: int = 12) -> str:
    """Returns a digest of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
