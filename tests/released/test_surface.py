import json

from released import surface


def test_no_released_flag_parameter_or_key_is_gone_or_changed():
    pinned, now = json.loads(surface.PINS.read_text()), surface.observed()
    lost = {name: sorted(set(then) - set(now.get(name, ()))) for name, then in pinned.items()}
    assert {name: each for name, each in lost.items() if each} == {}
