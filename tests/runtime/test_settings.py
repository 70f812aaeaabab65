import os

import pytest

from retinue.core.errors import InvalidArgument
from retinue.runtime.settings import load_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("RETINUE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RETINUE_HOME", str(tmp_path))
    return tmp_path / "config.toml"


def test_the_environment_wins_over_the_file_key_by_key(config, monkeypatch):
    config.write_bytes(b"\xef\xbb\xbf[context]\r\nmax_input_tokens = 5\r\nkeep_turns = 3\r\n")
    monkeypatch.setenv("RETINUE_CONTEXT__MAX_INPUT_TOKENS", "7")
    context = load_settings().context
    assert (context.max_input_tokens, context.keep_turns, context.compact_at) == (7, 3, 0.8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[context]\nmax_tokens = 5", "context.max_tokens: no such setting"),
        (b"[limits]\nrequest_seconds = 90000", "limits.request_seconds: .* 86400"),
        (b'model = "gpt"', "model: "),
        (b"model = ", "TOML"),
        ("model = 'a:b'".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_setting_is_named(config, text, cause):
    config.write_bytes(text)
    with pytest.raises(InvalidArgument, match=cause):
        load_settings()
