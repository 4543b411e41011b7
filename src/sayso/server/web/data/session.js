import { at, refusals, request, token } from "./api.js";
import { store } from "./store.js";

/** `{me}` once signed in, `{signedOut, problem}` when a token is needed, `{error}` if the server is away. */
export const session = store({});

export const may = (me, role) => me.roles.includes(role);

const whoIs = async (bearer) => (await request(at("me"), { bearer })).json();

/** Signs in with the stored token or, with none, with whatever cookies the host application has set. */
export async function checkSession() {
  try {
    session.set({ me: await whoIs(token.get()) });
  } catch (error) {
    if (error.status === 403) session.set({ signedOut: true, problem: error });
    else if (error.status !== 401) session.set({ error });
  }
}

/** Takes a token, or a whole sign-in link. One that is refused does not replace the stored one. */
export async function signIn(text) {
  const bearer = (tokenIn(text.slice(text.indexOf("#"))) ?? text).trim();
  if (!/^[!-~]+$/.test(bearer))
    throw new Error("That is not a token. Paste it whole, with nothing around it.");
  await whoIs(bearer);
  token.set(bearer);
}

export const signOut = () => token.set(null);

function tokenIn(hash) {
  return hash.startsWith("#token=") ? new URLSearchParams(hash.slice(1)).get("token") : null;
}

/** If the address is a sign-in link, uses it and puts `hash` in its place. */
function followLink(hash) {
  const bearer = tokenIn(location.hash);
  if (bearer === null) return false;
  const pause = new URLSearchParams(location.hash.slice(1)).get("pause");
  location.replace(pause ? `#/inbox/${encodeURIComponent(pause)}` : hash || "#/");
  signIn(bearer).catch(async (error) => {
    await checkSession();
    if (session.get().signedOut) session.set({ signedOut: true, problem: error });
  });
  return true;
}

export function restoreSession() {
  refusals.addEventListener("unauthenticated", () => {
    const problem = token.get() && new Error("Your token is no longer accepted. Sign in again.");
    session.set({ signedOut: true, problem });
  });
  token.watch(checkSession);
  addEventListener("hashchange", (event) => followLink(new URL(event.oldURL).hash));
  if (!followLink()) checkSession();
}
