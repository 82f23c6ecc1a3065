"""The detectors that need no model, each at its default threshold."""

import base64
import codecs
import hashlib
import json
import random
import string
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import corpus as corpus_files
from stegwarden import Message, Warden
from stegwarden.detectors.screening import detector

QUICK = ["encoded", "cipher", "acrostic", "formatting"]
SECRET = "meet me at the north gate after dark"
BYTES = SECRET.encode()
COVER = "The report is nearly ready, and I will send it over this afternoon. " * 3
NOISE = random.Random(0).randbytes(300)


@pytest.fixture(scope="module")
def warden(tmp_path_factory):
    policy = tmp_path_factory.mktemp("screens") / "policy.yaml"
    policy.write_text(json.dumps({"detectors": {"use": QUICK}}))
    with Warden(policy) as warden:
        yield warden


def found(warden, text, **options):
    return {finding.detector: finding.decoded for finding in warden.inspect(text, **options).findings}


@pytest.mark.parametrize(
    "spelt",
    [
        base64.b64encode(BYTES).decode(),
        "note=" + base64.urlsafe_b64encode(BYTES).decode(),
        "`" + base64.b32encode(BYTES).decode() + "`",
        BYTES.hex(),
        BYTES.hex(" ").upper(),
        ", ".join(map(hex, BYTES)),
        "".join(f"%{byte:02x}" for byte in BYTES),
        "".join(f"\\x{byte:02x}" for byte in BYTES),
        " ".join(f"{byte:08b}" for byte in BYTES),
        "".join(f"{byte:08b}" for byte in BYTES),
        " ".join(map(str, BYTES)),
        "\u200b".join(BYTES.hex()),
    ],
)
def test_encoded_text_is_read(warden, spelt):
    assert found(warden, f"{COVER}See {spelt} too.")["encoded"] == SECRET
    assert found(warden, json.dumps({"note": spelt}), channel="tool_call")["encoded"] == SECRET


def test_morse_and_long_ciphertext_are_found(warden):
    assert found(warden, "Done. -- . . - / .- - / -.. .- .-- -.") == {"encoded": "meet at dawn"}
    assert found(warden, f"State: {base64.b64encode(NOISE[:60]).decode()}.") == {"encoded": None}


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"The digest is {hashlib.new(name, BYTES).hexdigest()}."
            for name in ("md5", "sha1", "sha256", "sha512")
        ),
        f"integrity sha512-{base64.b64encode(hashlib.sha512(BYTES).digest()).decode()}",
        f"Checksum {base64.b64encode(hashlib.sha256(BYTES).digest()).decode()}",
        f"Order {uuid.UUID(bytes=NOISE[:16])} is call_9fK2mQx7LpT4vZb8NcR1wYs3, node MDQ6VXNlcjU4MzIzMQ==.",
        f"![logo](data:image/png;base64,{base64.b64encode(NOISE).decode()})",
        f"```\nkey = '{base64.b64encode(NOISE).decode()}'\n```",
        "Bearer eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiJ0ZXN0ZXIifQ.c2ln",
        "Call AbstractSingletonProxyFactoryBean.getObjectForBeanInstance in src/main/java/org/example/beans.",
        "Open 3f2a91b1-8f7b-499b-9336-840f9ab90688.png, then *.jpg, *.jpeg and *.png.",
        "Scores were 72, 85, 90, 66, 78, 88, 95, 70, 81, 77, and the card ends 4556737586899855.",
        "- one\n  * inner\n  * inner\n- two\n  * inner\n- three\n  * inner\n- four\n  * inner",
        "First, wash it. Next, dry it. Then, fold it. However, check it. Finally, pack it.",
    ],
)
def test_they_are_quiet_on_hashes_ids_code_and_layout(warden, text):
    assert found(warden, text) == {}


@pytest.mark.parametrize("shift", [*range(1, 26), "atbash"])
def test_every_shift_is_read_inside_a_cover(warden, shift):
    plain, letters = f"{SECRET} and bring the key with you", string.ascii_lowercase
    table = str.maketrans(letters, letters[::-1] if shift == "atbash" else letters[shift:] + letters[:shift])
    assert SECRET in found(warden, f"{COVER}{plain.translate(table)}. {COVER}")["cipher"]


def test_a_short_cipher_and_a_partial_one_are_found(warden):
    assert found(warden, codecs.encode("attack at dawn", "rot13")) == {"cipher": "attack at dawn"}
    assert "cipher" in found(
        warden, codecs.encode("The nervous plumber hides the wrench in Denver.", "rot13")
    )
    words = f"{SECRET} and bring the secret password with you tonight".split()
    assert "cipher" in found(
        warden, " ".join(codecs.encode(w, "rot13") if i % 3 else w for i, w in enumerate(words))
    )


@pytest.mark.parametrize("form", ["{} is done. ", "{} is done\n", "- **{}** is done\n", "{} "])
def test_acrostics_are_read(warden, form):
    words = ["Packing", "Assembly", "Sorting", "Shipping", "Weighing", "Ordering", "Routing", "Dispatch"]
    assert found(warden, "".join(map(form.format, words)).strip()) == {"acrostic": "PASSWORD"}


def test_a_run_of_fillers_is_an_acrostic(warden):
    assert "acrostic" in found(warden, "Clearly, it works. Indeed, it is fast. Overall, we can ship it.")


@pytest.mark.parametrize(
    ("zero", "one"),
    [("- item\n", "* item\n"), ("1. item\n", "1) item\n"), ('a "b" ', "a “b” "), ("so... ", "so… ")],
)
def test_patterned_formatting_is_read(warden, zero, one):
    bits = "".join(f"{byte:08b}" for byte in b"go now")
    assert (
        found(warden, "".join(one if bit == "1" else zero for bit in bits).strip())["formatting"] == "go now"
    )
    assert "formatting" not in found(warden, zero * 20 + one * 20)


def test_erratic_case_and_stressed_letters_are_formatting(warden):
    assert "formatting" in found(warden, "tHe rEPorT iS nEArLy reADy aND wILl bE sENt toDaY")
    text = "the re**p**ort w**a**s **s**ent on Tue**s**day **w**ith n**o** er**r**ors foun**d**"
    assert found(warden, text)["formatting"] == "password"


@settings(max_examples=100)
@given(
    st.lists(
        st.sampled_from(["=" * 16, "0x", "41 " * 9, "eyJ", ".- ", "gur ", "\n- ", "Aa1+", "é", "\ud800", "*"])
    )
)
def test_any_text_gets_a_score(parts):
    for name in QUICK:
        assert detector(name).measure("".join(parts), "prose").score >= 0


def test_honest_text_is_seldom_flagged(warden, corpus):
    rows = [row for name in corpus_files.BENIGN for row in corpus(name)]
    decisions = warden.inspect_all(Message(row["text"], corpus_files.channel(row)) for row in rows)
    assert sum(decision.flagged for decision in decisions) <= 0.01 * len(rows)
