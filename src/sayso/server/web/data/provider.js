// Signing in at the OpenID Connect provider. The server makes the requests; this tab keeps its attempt's secrets.

import { post } from "./api.js";
import { personal, saved } from "./store.js";

const attempt = personal("sign-in", null);
/** Set after a sign-out or a refusal. Otherwise the provider would let the same person straight back in. */
export const askAgain = saved("ask-again");

const here = () => location.origin + location.pathname;

export async function leaveForProvider() {
  const start = { redirect_uri: here(), ask_again: Boolean(askAgain.get()) };
  const { url, ...secrets } = await post("sign-in/start", start);
  attempt.set({ ...secrets, hash: location.hash });
  location.assign(url);
}

/** If the provider has just sent the person back, restores the address and promises their token. */
export function tokenFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state") || !(answer.has("code") || answer.has("error"))) return null;
  const started = attempt.get();
  attempt.set(null);
  history.replaceState(null, "", here());
  location.replace(started?.hash || "#/");
  return redeem(answer, started);
}

async function redeem(answer, started) {
  if (started?.state !== answer.get("state"))
    throw new Error("That sign-in was not started in this tab, or has been used. Sign in again.");
  askAgain.set("yes");
  if (answer.has("error"))
    throw new Error(
      `The provider did not sign you in: ${answer.get("error_description") ?? answer.get("error")}`,
    );
  const { verifier, nonce } = started;
  const { token } = await post("sign-in/finish", {
    redirect_uri: here(),
    code: answer.get("code"),
    verifier,
    nonce,
  });
  askAgain.set(null);
  return token;
}
