import pytest
from mnemonic import Mnemonic

from mindxtrain_assets.core.secrets import redact, secret_in

FAKE = "abcdefghijklmnop1234"
PHRASE = Mnemonic("english").to_mnemonic(bytes(range(7, 119, 7)))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("using hf_{} now", FAKE.replace("a", "A" * 15)),
        ("sk-proj-{}", FAKE),
        ("sk_live_{}", FAKE),
        ("(ghp_{})", FAKE * 2),
        ("AKIA{}", FAKE.upper()[4:]),
        ("Authorization: Bearer {}", FAKE),
        ('{{"api_key": "{}"}}', FAKE),
        ("AWS_SECRET_ACCESS_KEY={}", FAKE),
        ("export SLACK_TOKEN='{}'", FAKE),
        ('{{\\"password\\": \\"{}\\"}}', "hunter2!x"),
        ("postgres://me:{}@example.com/x", FAKE),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----", FAKE * 2),
        ("The wallet's private key is 0x{}.", "a1" * 32),
        ("Restore it with the words {} and wait.", PHRASE),
        ("{}", "\n".join(f"{n}. {word.title()}" for n, word in enumerate(PHRASE.split(), 1))),
        ("{}", str(PHRASE.split())[2:-2]),
        ("seed: {}", Mnemonic("english").to_mnemonic(bytes(16))),
    ],
)
def test_a_secret_is_found_and_masked(text, secret):
    assert secret_in(text.format(secret))
    assert secret[-8:] not in redact(text.format(secret))


@pytest.mark.parametrize(
    "text",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        "password = getpass2.prompt()",
        "tokenizer.pad_token = tokenizer.eos_token",
        "api_key: YOUR_API_KEY_123456789",
        "https://user:password@example.com and https://me:${PASS}@example.com",
        f"input_token: 0x{'a1' * 20}, in transaction 0x{'a1' * 32}",
        "pip install sk-learn-compatible-estimators, for task-1234567890abcdefghijkl",
        "A file that begins -----BEGIN RSA PRIVATE KEY----- must stay private.",
    ],
)
def test_code_and_placeholders_are_not_secrets(text):
    assert secret_in(text) is None


def test_digests_and_ordinary_words_stay():
    text = f"row {'a1' * 32} has 419 tokens; the end token is missing. " + "index " * 30
    text += ": every agent writes about what happened during the last cycle and then waits for the next one"
    assert redact(text) == text
