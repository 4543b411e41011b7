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


async def signs_in(provider, db, claims, issuer=None, **settings):
    """The answer of /api/me to a token with these claims."""
    oidc = Oidc(issuer or provider.url, "sayso", jwks_url=f"{provider.url}/keys", **settings)
    async with Site.open(sayso.Runtime(db=db), authenticate=oidc) as site:
        return await me(site, token(provider, **claims))


@pytest.mark.parametrize(
    ("claims", "settings", "status"),
    [
        ({}, {}, 200),
        ({"email_verified": "False"}, {"trust_email": True}, 401),
        ({}, {"client_id": "console"}, 401),
        ({}, {"client_id": "console", "trust_email": True}, 200),
        ({"email_verified": "true"}, {"client_id": "console"}, 200),
        ({"tid": "tenant"}, {}, 401),
        ({"tid": "tenant", "xms_edov": False}, {}, 401),
        ({"tid": "tenant", "xms_edov": True}, {}, 200),
        ({"email_verified": False, "user": "A@example.com"}, {"name_claim": "user"}, 401),
        ({"email_verified": False}, {"name_claim": "sub"}, 200),
    ],
)
async def test_unverified_email_names_nobody(provider, sqlite_db, claims, settings, status):
    claims, settings = {"email": "a@example.com"} | claims, {"name_claim": "email"} | settings
    assert (await signs_in(provider, sqlite_db, claims, **settings)).status_code == status


@pytest.mark.parametrize("claims", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
async def test_group_overage_is_refused_by_name_where_groups_matter(provider, sqlite_db, claims):
    refused = await signs_in(provider, sqlite_db, claims, roles={"start": "*", "review": "finance"})
    assert refusal(refused) == (403, "group_overage")
    assert (await signs_in(provider, sqlite_db, claims)).status_code == 200


async def test_providers_group_can_bring_the_role_of_auditor(provider, sqlite_db):
    signed_in = await signs_in(provider, sqlite_db, {"groups": ["Audit"]}, roles={"auditor": "audit"})
    assert signed_in.json()["roles"] == ["auditor"]


@pytest.mark.parametrize("path", ['resource_access."shop.web".roles', "resource_access.shop.web.roles"])
async def test_roles_are_found_under_a_client_id_with_a_dot(provider, sqlite_db, path):
    claims = {"resource_access": {"shop": {"roles": ["other"]}, "shop.web": {"roles": ["finance"]}}}
    assert (await signs_in(provider, sqlite_db, claims, groups_claim=path)).json()["groups"] == ["finance"]


async def test_only_googles_issuer_may_lack_its_scheme(provider, sqlite_db):
    bare, whole = "accounts.google.com", "https://accounts.google.com"
    for issuer, iss, status in [
        (whole, bare, 200),
        (bare, whole, 200),
        ("https://a.example", "a.example", 401),
    ]:
        assert (await signs_in(provider, sqlite_db, {"iss": iss}, issuer)).status_code == status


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
