// A real OpenID Connect provider on loopback. Its arguments: node_modules, its port, and the console's address.
// The sign-in page is ours, because the package's own loads a font from another host.

import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [modules, port, redirect] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(`${modules}/oidc-provider/lib/index.js`));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "console", client_secret: "a secret+/:", redirect_uris: [redirect] }],
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: sub !== "unverified", groups: [sub] }),
  }),
});

async function interact(request, response, accountId) {
  if (!accountId) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form><input name="user" aria-label="User"></form>');
  }
  const grant = new provider.Grant({ accountId, clientId: "console" });
  grant.addOIDCScope("openid profile email");
  const signedIn = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, accountId === "nobody" ? { error: "access_denied" } : signedIn);
}

const handle = provider.callback();
createServer((request, response) => {
  const { pathname, searchParams } = new URL(request.url, provider.issuer);
  if (pathname.startsWith("/interaction/")) interact(request, response, searchParams.get("user"));
  else handle(request, response);
}).listen(port, "127.0.0.1", () => console.log("listening"));
