"""Checks the JWTs of an OpenID Connect provider, and gets one for the console by the code flow with PKCE."""

import asyncio
import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt
from authlib.integrations.httpx_client import OAuth2Client, OAuthError
from starlette.requests import Request

from sayso.errors import ConfigError, Forbidden, Invalid, quoted, suggest, wrong
from sayso.server.credentials import bearer
from sayso.server.failures import HttpError
from sayso.server.identity import ROLES, Identity, require

logger = logging.getLogger("sayso")

# Never a shared secret: with one, whoever has the public key could sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_GOOGLE = ["https://accounts.google.com", "accounts.google.com"]
"""Google's tokens name their issuer in either way."""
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

    With `client_id`, the console sends people to the provider to sign in, and asks it for `scope`.
    `trust_email` says whether an email address may name someone if the token does not say that it is verified.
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
        client_id: str | None = None,
        client_secret: str | None = None,
        scope: str = "openid profile email",
        trust_email: bool | None = None,
    ) -> None:
        issuer = _GOOGLE[0] if issuer in _GOOGLE else issuer
        if client_id:
            _check_url(issuer, "issuer")
        elif client_secret:
            raise wrong("client_secret", "needs a client_id.")
        if "openid" not in scope.split():
            raise wrong("scope", 'has to include "openid", as in "openid profile email".')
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
        self.issuer, self._jwks_url = issuer, jwks_url
        self._discovered: dict[str, str] = {}
        self.client_id, self._client_secret, self._scope = client_id, client_secret, scope
        self._audiences = [audience, client_id] if client_id else [audience]
        self._name_claim, self._groups_claim, self._trust_email = name_claim, groups_claim, trust_email

    async def __call__(self, request: Request) -> Identity | None:
        if (token := bearer(request)) is None:
            return None
        try:
            return self._identity(await asyncio.to_thread(self._claims, token, self._audiences))
        except (jwt.PyJWTError, Invalid) as error:
            logger.warning("A JWT was refused: %s", quoted(error))
            return None

    def start_sign_in(self, redirect_uri: str, *, ask_again: bool) -> dict[str, str]:
        """The `url` to send a browser to, with the `state`, `verifier` and `nonce` that it has to keep."""
        verifier, nonce = secrets.token_urlsafe(48), secrets.token_urlsafe(24)
        with self._reaching_provider(), self._client(redirect_uri) as client:
            url, state = client.create_authorization_url(
                self._endpoint("authorization_endpoint"),
                code_verifier=verifier,
                nonce=nonce,
                prompt=("select_account" if self.issuer in _GOOGLE else "login") if ask_again else None,
            )
        return {"url": url, "state": state, "verifier": verifier, "nonce": nonce}

    def finish_sign_in(self, redirect_uri: str, code: str, verifier: str, nonce: str) -> str:
        """The ID token for the provider's code. Raises `Forbidden` with the cause if it signs nobody in."""
        try:
            with self._reaching_provider(), self._client(redirect_uri) as client:
                answer = client.fetch_token(
                    self._endpoint("token_endpoint"),
                    grant_type="authorization_code",
                    code=code,
                    code_verifier=verifier,
                )
                token: str = answer["id_token"]
            claims = self._claims(token, self._audiences[-1:])
            if claims.get("nonce") != nonce:
                raise Invalid("its token belongs to another sign-in")
            require(self._identity(claims), "start", "review")
        except (OAuthError, jwt.PyJWTError, Invalid) as error:
            logger.warning("A sign-in was refused: %s", quoted(error))
            raise Forbidden(f"The provider's answer signs nobody in: {str(error).rstrip('.')}.") from None
        return token

    def _client(self, redirect_uri: str) -> OAuth2Client:
        return OAuth2Client(
            self.client_id,
            self._client_secret,
            scope=self._scope,
            redirect_uri=redirect_uri,
            code_challenge_method="S256",
            timeout=_TIMEOUT_SECONDS,
        )

    @contextmanager
    def _reaching_provider(self) -> Iterator[None]:
        try:
            yield
        except (jwt.PyJWTError, httpx2.HTTPError, ConfigError, LookupError, ValueError, TypeError) as error:
            logger.error("The provider %s gave no usable answer: %s", self.issuer, error)
            raise HttpError(503, "provider", "The identity provider cannot be reached. Try again.") from None

    def _claims(self, token: str, audiences: list[str]) -> dict[str, Any]:
        key_id = jwt.get_unverified_header(token).get("kid", "")
        with self._reaching_provider():
            self._keys.get_signing_keys()
        return jwt.decode(
            token,
            self._keys.get_signing_key(key_id),
            algorithms=_ALGORITHMS,
            issuer=_GOOGLE if self.issuer in _GOOGLE else self.issuer,
            audience=audiences,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud"]},
        )

    def _endpoint(self, name: str) -> str:
        if name not in self._discovered:
            discovery = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
            url = httpx2.get(discovery, timeout=_TIMEOUT_SECONDS).raise_for_status().json()[name]
            _check_url(url, name)
            self._discovered[name] = url
        return self._discovered[name]

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        url = self._jwks_url or self._endpoint("jwks_uri")
        return jwt.PyJWKClient(url, timeout=_TIMEOUT_SECONDS, cooldown_duration=_REFRESH_SECONDS)

    def _identity(self, claims: dict[str, Any]) -> Identity:
        name, groups = _claim(claims, self._name_claim), _claim(claims, self._groups_claim) or []
        if not isinstance(name, str):
            raise Invalid(f"it has no {self._name_claim} claim")
        self._check_email(name, claims)
        if (
            not groups
            and _has_too_many_groups(claims, self._groups_claim)
            and self._roles != {"start": {"*"}}
        ):
            raise Forbidden(
                f"{quoted(name)} is in too many groups for the provider to list them (a group overage). Ask an "
                "admin to send only the groups assigned to this application, or to use app roles.",
                code="group_overage",
            )
        groups = groups if isinstance(groups, list) else [groups]
        held = {"*", *(str(group).casefold() for group in groups)}
        return Identity(name, [role for role, holders in self._roles.items() if held & holders], groups)

    def _check_email(self, name: str, claims: dict[str, Any]) -> None:
        """People can often type any address into their profile, and some providers copy it to the user name."""
        by_email = self._name_claim.replace("/", ".").rpartition(".")[2] == "email"
        is_copy = self._name_claim != "sub" and name.casefold() == str(claims.get("email")).casefold()
        # Entra ID sends no `email_verified`. It has the optional `xms_edov`, and its tokens are known by `tid`.
        marks = [claims.get("email_verified"), claims.get("xms_edov") if by_email else None]
        said = {str(mark).lower() for mark in marks if mark is not None}
        if (by_email or is_copy) and said - {"true", "1"}:
            raise Invalid("its email address is not verified")
        trusted = not (self.client_id or "tid" in claims) if self._trust_email is None else self._trust_email
        if by_email and not (said or trusted):
            raise Invalid("it does not say that its email address is verified (see the setting trust_email)")


def _claim(claims: dict[str, Any], path: str) -> Any:
    """The claim at a dotted path. A name with dots of its own, such as a URL or a client's id, may be in quotes."""
    if path in claims:
        return claims[path]
    for name, value in claims.items():
        for written in (name, f'"{name}"'):
            if path == written:
                return value
            inside = isinstance(value, dict) and path.startswith(f"{written}.")
            if inside and (found := _claim(value, path[len(written) + 1 :])) is not None:
                return found
    return None


def _has_too_many_groups(claims: dict[str, Any], groups_claim: str) -> bool:
    """Entra ID leaves the groups out if there are over 200, and says so in one of two ways."""
    return groups_claim in (claims.get("_claim_names") or ()) or (
        groups_claim == "groups" and "hasgroups" in claims
    )


def _check_url(url: str, setting: str) -> None:
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (local or (parts.scheme == "https" and parts.hostname)):
        raise wrong(setting, "should be an https:// URL, since whoever can change the keys can sign in.")
