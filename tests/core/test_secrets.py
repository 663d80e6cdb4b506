import pytest

from mindxtrain_assets.core.secrets import redact

FAKE = "abcdefghijklmnop1234"


@pytest.mark.parametrize(
    "text",
    [
        f"using hf_{FAKE} now",
        f"Authorization: Bearer {FAKE}",
        f'{{"api_key": "{FAKE}"}}',
        f'{{\\"password\\": \\"{FAKE}\\"}}',
        f"https://me:{FAKE}@example.com/x",
        f"-----BEGIN PRIVATE KEY-----\n{FAKE}\n-----END PRIVATE KEY-----",
    ],
)
def test_credentials_are_masked(text):
    assert FAKE not in redact(text)


def test_digests_and_ordinary_words_stay():
    text = f"row {'a1' * 32} has 419 tokens; the end token is missing"
    assert redact(text) == text
