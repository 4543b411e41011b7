import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

import sayso
from sayso.server import Oidc
from tests.server.harness import Client, Site, refusal, shop

KEYS = {"RS256": rsa.generate_private_key(65537, 2048), "ES256": ec.generate_private_key(ec.SECP256R1())}
DISCOVERY = "/.well-known/openid-configuration"


def publish(provider, *algorithms):
    keys = [
        jwt.get_algorithm_by_name(each).to_jwk(KEYS[each].public_key(), as_dict=True) | {"kid": each}
        for each in algorithms
    ]
    provider.documents = {DISCOVERY: {"jwks_uri": f"{provider.url}/keys"}, "/keys": {"keys": keys}}


def token(provider, algorithm="RS256", key=None, kid=None, **claims):
    claims = {"iss": provider.url, "aud": "sayso", "sub": "user-1", "exp": time.time() + 600} | claims
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key or KEYS.get(algorithm), algorithm, {"kid": kid or algorithm})


def me(site, token):
    return site["nobody"].get("/api/me", headers={"Authorization": f"Bearer {token}"})


@pytest.fixture
def provider(receiver):
    publish(receiver, "RS256")
    return receiver


async def test_member_of_the_providers_group_decides_under_their_own_name(provider, sqlite_db, effects):
    roles = {"start": ["*"], "review": ["Finance"]}
    oidc = Oidc(provider.url, "sayso", name_claim="email", groups_claim="realm.roles", roles=roles)
    customer = token(provider, email="customer@example.com")
    finance = token(provider, email="finance@example.com", realm={"roles": ["finance"]})
    async with (
        Site.open(sayso.Runtime([shop(effects)], db=sqlite_db), authenticate=oidc) as site,
        Client(site.url, customer) as starter,
        Client(site.url, finance) as reviewer,
    ):
        assert await starter.read("/api/me") == {
            "name": "customer@example.com",
            "roles": ["start"],
            "groups": [],
        }
        run = await starter.start("refund", {"amount": 500})
        assert refusal(await starter.decide(run)) == (403, "forbidden")
        assert (await reviewer.decide(run)).json()["decisions"][0]["by"] == "finance@example.com"
        unverified = token(provider, email="finance@example.com", email_verified=False)
        assert (await me(site, unverified)).status_code == 401
    assert provider.fetched == [DISCOVERY, "/keys"]


async def test_token_that_is_not_the_providers_for_this_audience_is_refused(provider, sqlite_db):
    bad = {
        "expired": token(provider, exp=time.time() - 120),
        "not yet valid": token(provider, nbf=time.time() + 120),
        "no expiry": token(provider, exp=None),
        "other audience": token(provider, aud="another"),
        "other issuer": token(provider, iss=f"{provider.url}/another"),
        "no name": token(provider, sub=None),
        "name of two lines": token(provider, sub="a\nb"),
        "other key": token(provider, key=rsa.generate_private_key(65537, 2048)),
        "unknown key": token(provider, "ES256"),
        "unsigned": token(provider, "none", kid="RS256"),
        "shared secret": token(provider, "HS256", key="x" * 32, kid="RS256"),
        "no JWT": "a.b.c",
    }
    async with Site.open(sayso.Runtime(db=sqlite_db), authenticate=Oidc(provider.url, "sayso")) as site:
        assert (await me(site, token(provider))).json()["roles"] == ["start"]
        assert {why: (await me(site, each)).status_code for why, each in bad.items()} == dict.fromkeys(
            bad, 401
        )


async def test_rotated_key_is_picked_up(provider, sqlite_db, monkeypatch):
    monkeypatch.setattr("sayso.server.oidc._REFRESH_SECONDS", 0)
    oidc = Oidc(provider.url, "sayso", jwks_url=f"{provider.url}/keys")
    async with Site.open(sayso.Runtime(db=sqlite_db), authenticate=oidc) as site:
        assert (await me(site, token(provider))).status_code == 200
        publish(provider, "ES256")
        assert (await me(site, token(provider, "ES256"))).status_code == 200
        assert (await me(site, token(provider))).status_code == 401


async def test_provider_that_is_down_signs_nobody_in_and_nobody_out(provider, sqlite_db):
    provider.status = 500
    async with Site.open(sayso.Runtime(db=sqlite_db), authenticate=Oidc(provider.url, "sayso")) as site:
        assert refusal(await me(site, token(provider))) == (503, "provider")
        provider.status = 200
        assert (await me(site, token(provider))).status_code == 200


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"issuer": "http://login.example"}, "issuer: should be an https"),
        ({"audience": ""}, "audience: is needed"),
        ({"roles": {"reveiw": ["*"]}}, 'Did you mean "review"'),
    ],
)
def test_unsafe_setting_is_refused(settings, message):
    with pytest.raises(sayso.ConfigError, match=message):
        Oidc(**{"issuer": "https://login.example", "audience": "sayso"} | settings)
