import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue.api.contacts.v1.contacts_pb2 import ChannelChange
from retinue.contacts.domain.identities import address_of, channel_of
from retinue.contacts.domain.proofs import Proof, proof_in
from retinue.contacts.domain.retries import pause_after
from retinue.contacts.domain.vault import Vault
from retinue.core.errors import DataLoss, InvalidArgument


@pytest.mark.parametrize(
    "typed",
    [
        "+14155550132",
        "+1 (415) 555-0132",
        "(415) 555-0132",
        "415.555.0132",
        " 1-415-555-0132 ",
        "14155550132",
        "001 415 555 0132",
        "(+1) 415\u2011555\u20110132",
        "\u202a+1\u00a0415\u00a0555\u00a00132\u202c",
        "＋１４１５５５５０１３２",
        "tel:+1-415-555-0132",
        "whatsapp:+14155550132",
        "'+14155550132",
    ],
)
def test_a_phone_number_has_one_spelling(typed):
    assert address_of("sms", typed, "US") == "+14155550132"


@pytest.mark.parametrize(
    ("typed", "region"),
    [
        ("+44 (0)20 7946 0958", "US"),
        ("0044 20 7946 0958", "US"),
        ("442079460958", "US"),
        ("020 7946 0958", "GB"),
    ],
)
def test_a_number_from_abroad_has_one_spelling(typed, region):
    assert address_of("whatsapp", typed, region) == "+442079460958"


@pytest.mark.parametrize(
    "typed",
    ["Ana@Example.COM", " ana@example.com\n", "Ana Silva <ANA@example.com>", "mailto:ana@example.com"],
)
def test_an_email_address_has_one_spelling(typed):
    assert address_of("email", typed, "US") == "ana@example.com"


@pytest.mark.parametrize(
    ("kind", "typed"), [("sms", "555-0132"), ("sms", "call me"), ("email", "ana"), ("email", "a@b.c, d@e.f")]
)
def test_what_is_no_whole_address_is_refused_by_name(kind, typed):
    with pytest.raises(InvalidArgument, match=typed):
        channel_of(ChannelChange(type=kind, address=typed), "US")


@pytest.mark.parametrize(
    "typed", ["\u212aim@example.com", "k\u200bim@example.com", "kim@example.com <eve@example.com>"]
)
def test_a_look_alike_is_not_the_address(typed):
    assert address_of("email", typed, "US") != "kim@example.com"


@given(st.sampled_from(["sms", "email"]), st.text() | st.from_regex(r"\+?[0-9 ()-]{7,16}", fullmatch=True))
def test_a_normalised_address_stays_as_it_is(kind, typed):
    once = address_of(kind, typed, "US")
    assert address_of(kind, once, "US") == once


@pytest.mark.parametrize("typed", ["012345", " 012 345\n", "012-345", "Code: 012345.", "`012345`", "٠١٢٣٤٥"])
def test_a_code_is_read_as_people_type_it(typed):
    assert proof_in(typed) == Proof("code", "012345")


def test_only_a_message_that_is_a_code_or_a_token_counts_as_one():
    token = Vault("key").token("seed")
    assert proof_in(f"/start {token}") == proof_in(token) == Proof("invite", token)
    assert [proof_in(each) for each in ("My order is 123456", "1234567", "/start", "1" * 10**6)] == [None] * 4


def test_what_is_sealed_opens_only_with_its_key():
    sealed = Vault("one").seal("123456")
    assert Vault("one").open(sealed) == "123456"
    with pytest.raises(DataLoss, match="secret_key"):
        Vault("other").open(sealed)


def test_a_delivery_is_retried_ever_less_often_until_it_is_refused_or_too_old():
    assert [pause_after(503, "", age, 9000) for age in (0, 40, 8000, 9000)] == [1, 10, 300, None]
    assert [pause_after(status, "30", 0, 9000) for status in (0, 404, 429, 410, 422)] == [
        30,
        30,
        30,
        None,
        None,
    ]
