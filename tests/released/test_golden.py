import json

import pytest
from released import golden

QUICK = ("textclf_demo", "textclf_trec")


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in golden.TASKS]
)
def test_data_shots_prompts_and_signatures_are_as_pinned(request, name):
    if name != "textclf_demo":
        request.getfixturevalue("real_data")
    pinned = json.loads(golden.PINS.read_text())
    assert golden.observed(name) == {
        case: values for case, values in pinned.items() if case.startswith(f"{name},")
    }
