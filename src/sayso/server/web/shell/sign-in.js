import { useAction } from "../data/loading.js";
import { signIn } from "../data/session.js";
import { html } from "../ui/preact.js";
import { Problem } from "../ui/states.js";

export function SignIn({ problem }) {
  const signing = useAction(signIn);
  function submit(event) {
    event.preventDefault();
    signing.run(event.target.elements.token.value);
  }
  return html`
    <main class="alone">
      <form class="sign-in" onSubmit=${submit}>
        <img src="static/icon.svg" alt="" width="36" height="36" />
        <h1>Sign in to sayso</h1>
        <p class="hint">
          Open the link that <code>sayso serve</code> printed, or paste a token from${" "}
          <code>sayso token</code> or your identity provider.
        </p>
        <label class="labelled">
          <span>Token</span>
          <input name="token" type="password" required autofocus autocomplete="current-password" />
        </label>
        <${Problem} error=${signing.error ?? problem} />
        <button class="button primary" aria-busy=${signing.busy}>Sign in</button>
      </form>
    </main>
  `;
}
