"""What the baselines over words take a word to be."""

import re

TOKEN = re.compile(r"\w+(?:'\w+)?|'\w+|[^\w\s]")
