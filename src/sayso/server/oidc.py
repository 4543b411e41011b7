"""Signing in with the JWTs of an OpenID Connect provider."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt
from starlette.requests import Request

from sayso.errors import ConfigError, Invalid, quoted, suggest, wrong
from sayso.server.credentials import bearer
from sayso.server.failures import HttpError
from sayso.server.identity import ROLES, Identity

logger = logging.getLogger("sayso")

# Never a shared secret: with one, whoever has the public key could sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_CLOCK_SKEW_SECONDS = 30
_TIMEOUT_SECONDS = 10
_REFRESH_SECONDS = 30
"""A token with an unknown key id has the keys fetched again, but at most once in this time."""


class Oidc:
    """An `authenticate` function for a provider's JWTs, sent as bearer tokens.

    `roles` maps each role to the provider's groups that have it, or to "*" for everyone whom it signs in.
    Without it, everyone may start runs and nobody may review.
    A claim inside another is named by its path, such as "realm_access.roles". Without `jwks_url`, the keys are
    found through the issuer's discovery document.
    """

    def __init__(
        self,
        issuer: str,
        audience: str,
        *,
        jwks_url: str | None = None,
        name_claim: str = "sub",
        groups_claim: str = "groups",
        roles: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        _check_url(jwks_url or issuer, "jwks_url" if jwks_url else "issuer")
        if not audience:
            raise wrong("audience", "is needed, or a token meant for any other application would do.")
        self._roles: dict[str, set[str]] = {}
        for role, groups in ({"start": "*"} if roles is None else roles).items():
            if role not in ROLES:
                raise wrong("roles", f"{quoted(role)} is not a role.{suggest(role, ROLES)}")
            self._roles[role] = {
                each.casefold() for each in ([groups] if isinstance(groups, str) else groups)
            }
        self.issuer, self._audience, self._jwks_url = issuer, audience, jwks_url
        self._name_claim, self._groups_claim = name_claim, groups_claim

    async def __call__(self, request: Request) -> Identity | None:
        if (token := bearer(request)) is None:
            return None
        try:
            return self._identity(await asyncio.to_thread(self._claims, token))
        except (jwt.PyJWTError, Invalid) as error:
            logger.warning("A JWT was refused: %s", quoted(error))
            return None

    def _claims(self, token: str) -> dict[str, Any]:
        key_id = jwt.get_unverified_header(token).get("kid", "")
        try:
            self._keys.get_signing_keys()
        except (jwt.PyJWTError, httpx2.HTTPError, ConfigError, LookupError, ValueError, TypeError) as error:
            logger.error("The keys of %s cannot be fetched: %s", self.issuer, error)
            raise HttpError(503, "provider", "The identity provider cannot be reached. Try again.") from None
        return jwt.decode(
            token,
            self._keys.get_signing_key(key_id),
            algorithms=_ALGORITHMS,
            issuer=self.issuer,
            audience=self._audience,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud"]},
        )

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        if (url := self._jwks_url) is None:
            discovery = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
            url = httpx2.get(discovery, timeout=_TIMEOUT_SECONDS).raise_for_status().json()["jwks_uri"]
            _check_url(url, "jwks_uri")
        return jwt.PyJWKClient(url, timeout=_TIMEOUT_SECONDS, cooldown_duration=_REFRESH_SECONDS)

    def _identity(self, claims: dict[str, Any]) -> Identity:
        name, groups = _claim(claims, self._name_claim), _claim(claims, self._groups_claim) or []
        if not isinstance(name, str):
            raise Invalid(f"it has no {self._name_claim} claim")
        if self._name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Invalid("its email address is not verified")
        groups = groups if isinstance(groups, list) else [groups]
        held = {"*", *(str(group).casefold() for group in groups)}
        return Identity(name, [role for role, holders in self._roles.items() if held & holders], groups)


def _claim(claims: dict[str, Any], path: str) -> Any:
    if path in claims:  # some providers name a claim by a URL, which has dots of its own
        return claims[path]
    first, _, rest = path.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def _check_url(url: str, setting: str) -> None:
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (local or (parts.scheme == "https" and parts.hostname)):
        raise wrong(setting, "should be an https:// URL, since whoever can change the keys can sign in.")
