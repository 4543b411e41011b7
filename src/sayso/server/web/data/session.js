// Who is signed in. A loaded page serves one identity: when that changes, the tab forgets everything and loads again.

import { at, post, refusals, request, token } from "./api.js";
import { askAgain, tokenFromProvider } from "./provider.js";
import { forgetPerson, personal, store } from "./store.js";

const RECHECK_MS = 3_000;

/** `{me}` once signed in, `{signedOut, problem}` when a token is needed, `{error}` if the server is away. */
export const session = store({});
/** Why a sign-in link was refused, while someone else stays signed in. */
export const refusedLink = store(null);

/** The identity that this tab's drafts and filters belong to. */
const owner = personal("owner", null);

export const may = (me, role) => me.roles.includes(role);

/** Whether they may write in a thread, and stop or resume its runs. */
export const mayContinue = (me, thread) =>
  may(me, "admin") || (may(me, "start") && thread.started_by === me.name);

const whoIs = async (bearer) => (await request(at("me"), { bearer })).json();

function startAfresh() {
  session.set({});
  forgetPerson();
}

/** Lets this person in, and says so, unless the tab was someone else's. */
function admit(me) {
  const identity = JSON.stringify([me.name, me.roles.toSorted(), me.groups.toSorted()]);
  if ((owner.get() ?? identity) !== identity) {
    startAfresh();
    return false;
  }
  owner.set(identity);
  if (!session.get().me) session.set({ me });
  return true;
}

/** Signs in with the stored token or, with none, with whatever cookies the host application has set. */
export async function checkSession() {
  const bearer = token.get();
  try {
    const me = await whoIs(bearer);
    if (bearer === token.get()) admit(me);
  } catch (error) {
    if (bearer !== token.get() || error.status === 401) return;
    if (error.status === 403) session.set({ signedOut: true, problem: error });
    else if (!session.get().me) session.set({ error });
  }
}

/** Posts in the name of the person on screen. A host application's cookie can become someone else's unnoticed. */
export async function postAsMe(path, body, headers) {
  const stillMe = session.get().me && (token.get() || admit(await whoIs(null)));
  if (!stillMe) throw new Error("You are no longer signed in.");
  return post(path, body, headers);
}

/** Takes a token, or a whole sign-in link. One that is refused does not replace the stored one. */
export async function signIn(text) {
  const bearer = (tokenIn(text.slice(text.indexOf("#"))) ?? text).replaceAll("\u200b", "").trim();
  if (!/^[ -~]+$/.test(bearer))
    throw new Error("That is not a token. Paste it whole, with nothing around it.");
  await whoIs(bearer);
  token.set(bearer);
}

export function signOut() {
  askAgain.set("yes");
  token.set(null);
}

/** Says why a sign-in failed. Whoever was signed in stays so. */
async function showRefusal(error) {
  await checkSession();
  if (session.get().signedOut) session.set({ signedOut: true, problem: error });
  else refusedLink.set(error);
}

function tokenIn(hash) {
  return hash.startsWith("#token=") ? new URLSearchParams(hash.slice(1)).get("token") : null;
}

/** If the address is a sign-in link, uses it and puts `hash` in its place. */
function followLink(hash) {
  const bearer = tokenIn(location.hash);
  if (bearer === null) return false;
  const pause = new URLSearchParams(location.hash.slice(1)).get("pause");
  location.replace(pause ? `#/inbox/${encodeURIComponent(pause)}` : hash || "#/");
  signIn(bearer).catch(showRefusal);
  return true;
}

function whySignedOut() {
  if (token.get()) return new Error("Your token is no longer accepted. Sign in again.");
  return (
    owner.get() && new Error("Your sign-in has ended. Sign in to your application again, and come back here.")
  );
}

export function restoreSession() {
  refusals.addEventListener("unauthenticated", () =>
    session.set({ signedOut: true, problem: whySignedOut() }),
  );
  token.watch((bearer) => {
    if (bearer === null) return startAfresh();
    session.set({}); // until it is known whose token this is, nothing on screen may be sent with it
    checkSession();
  });
  setInterval(() => {
    const { me, error } = session.get();
    if ((me || error) && !document.hidden) checkSession();
  }, RECHECK_MS);
  addEventListener("focus", () => owner.get() && !token.get() && checkSession());
  // A page that the Back button restores has missed any change of token.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  addEventListener("hashchange", (event) => followLink(new URL(event.oldURL).hash));
  const arriving = tokenFromProvider();
  if (arriving) arriving.then(signIn).catch(showRefusal);
  else if (!followLink()) checkSession();
}
