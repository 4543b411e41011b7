// The form that asks for a token, and offers the identity provider if the server has one.

import { attempts } from "../card/sending.js";
import { useAction, useRecord } from "../data/loading.js";
import { leaveForProvider } from "../data/provider.js";
import { signIn } from "../data/session.js";
import { endTyping } from "../ui/keys.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { Problem } from "../ui/states.js";

export function SignIn({ problem }) {
  const signing = useAction(signIn);
  const leaving = useAction(leaveForProvider);
  const provider = useRecord("sign-in").data;
  const form = useRef(null);
  // Someone who is signed out in the middle of a sentence must not go on typing it into the field.
  useLayoutEffect(() => (problem ? form.current : form.current.elements.token).focus(), []);
  const undecided = [...attempts.use().values()].some(({ error }) => error?.status === 401);
  const why = problem && { message: problem.message + (undecided ? " Your decision was not recorded." : "") };
  function submit(event) {
    event.preventDefault();
    endTyping();
    leaving.dismiss();
    signing.run(event.target.elements.token.value);
  }
  return html`
    <main class="alone">
      <form class="sign-in" ref=${form} tabindex="-1" onSubmit=${submit}>
        <img src="static/icon.svg" alt="" width="36" height="36" />
        <h1>Sign in to sayso</h1>
        ${
          provider &&
          html`
            <button type="button" class="button primary" aria-busy=${leaving.busy} onClick=${() => leaving.run()}>
              Sign in with ${provider.host}
            </button>
          `
        }
        <p class="hint">
          ${provider ? "Or open" : "Open"} the link that <code>sayso serve</code> printed, or paste a token from${" "}
          <code>sayso token</code> or your identity provider.
        </p>
        <label class="labelled">
          <span>Token</span>
          <input name="token" type="password" required autocomplete="current-password" />
        </label>
        <${Problem} error=${leaving.error ?? signing.error ?? why} />
        <button class="button ${provider ? "" : "primary"}" aria-busy=${signing.busy}>Sign in</button>
      </form>
    </main>
  `;
}
