// The frame around the pages: signing in, the top bar, and word of a lost connection.

import { FailedDecisions } from "../card/sending.js";
import { at, token } from "../data/api.js";
import { connect, connectionLost } from "../data/live.js";
import { useRecord } from "../data/loading.js";
import { followPauses, isOpen, pauses } from "../data/pauses.js";
import { checkSession, may, refusedLink, session, signOut } from "../data/session.js";
import { FailedExport } from "../history/export.js";
import { History } from "../history/history.js";
import { Inbox } from "../inbox/inbox.js";
import { Inference } from "../inference/inference.js";
import { Stats } from "../stats/stats.js";
import { Icon, IconButton } from "../ui/icon.js";
import { keyHint } from "../ui/keys.js";
import { html, useErrorBoundary, useLayoutEffect } from "../ui/preact.js";
import { link, route } from "../ui/route.js";
import { Notice, Pending } from "../ui/states.js";
import { figure } from "../ui/words.js";
import { visible } from "../values/visible.js";
import { SignIn } from "./sign-in.js";
import { ThemeButton } from "./theme.js";

const PAGES = [
  { name: "inference", label: "Inference", icon: "chat", View: Inference, role: "start" },
  { name: "inbox", label: "Inbox", icon: "inbox", View: Inbox },
  { name: "history", label: "History", icon: "list", View: History },
  { name: "stats", label: "Stats", icon: "chart", View: Stats },
];

function TopBar({ me, pages, current }) {
  const { byId, over } = pauses.use();
  const count = over || [...byId.values()].filter(isOpen).length;
  const waiting = count > 0 && figure(count) + (over ? "+" : "");
  useLayoutEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${current.label} · sayso`;
  }, [waiting, current]);
  const tab = (page) => html`
    <a href=${link(page.name)} aria-current=${page === current && "page"}>
      <${Icon} name=${page.icon} />
      ${page.label}
      ${page.name === "inbox" && waiting && html` <span class="count">${waiting}</span>`}
    </a>
  `;
  return html`
    <header class="top">
      <span class="brand">
        <img src="static/icon.svg" alt="" width="20" height="20" />
        <span>sayso</span>
      </span>
      <nav aria-label="Pages">${pages.map(tab)}</nav>
      <span class="me" title=${[...me.roles, ...me.groups].join(", ")}>${visible(me.name)}</span>
      <${ThemeButton} />
      ${token.get() && html`<${IconButton} icon="leave" label="Sign out" onClick=${signOut} />`}
      <${Hints} />
    </header>
  `;
}

function Hints() {
  const lost = connectionLost.use();
  const aboutKey = keyHint.use();
  return html`
    <div class="hints" role="status">
      ${lost && html`<p><${Icon} name="spinner" /> Reconnecting… What you see may be out of date.</p>`}
      ${aboutKey && html`<p><${Icon} name="keys" /> ${aboutKey}</p>`}
    </div>
  `;
}

function RefusedLink({ me }) {
  const error = refusedLink.use();
  if (!error) return null;
  return html`
    <${Notice} onDismiss=${() => refusedLink.set(null)}>
      <b>That sign-in link did not work.</b> ${visible(error.message)} You are still signed in as ${visible(me.name)}.
    <//>
  `;
}

function Alone({ error, reload }) {
  return html`
    <main class="alone">
      <h1 class="unseen">sayso</h1>
      <${Pending} of=${{ error, reload }} />
    </main>
  `;
}

/** Keeps a fault in one page from blanking the console. */
function Guarded({ children }) {
  const [fault, reset] = useErrorBoundary((error) => console.error(error));
  useLayoutEffect(() => route.watch(reset), []);
  if (!fault) return children;
  return html`
    <${Alone}
      error=${{ message: `The console could not draw this page: ${fault.message}` }}
      reload=${reset}
    />
  `;
}

function Console({ me }) {
  useLayoutEffect(followPauses, []);
  useLayoutEffect(connect, []);
  const agents = useRecord(at("agents"));
  const { page, id } = route.use();
  const pages = PAGES.filter(({ role }) => !role || may(me, role));
  const start = agents.data?.items.every((agent) => agent.external) ? "inbox" : pages[0].name; // those have no chat
  const named = (name) => pages.find((each) => each.name === name);
  const current = named(page) ?? named(start);
  return html`
    <${TopBar} ...${{ me, pages, current }} />
    <${Guarded}><${current.View} id=${current.name === page ? id : undefined} agents=${agents} /><//>
    <aside class="notices" aria-label="Notices"><${RefusedLink} me=${me} /><${FailedDecisions} /><${FailedExport} /></aside>
  `;
}

export function App() {
  const { me, signedOut, problem, error } = session.use();
  if (me) return html`<${Console} me=${me} />`;
  return signedOut
    ? html`<${SignIn} problem=${problem} />`
    : html`<${Alone} error=${error} reload=${checkSession} />`;
}
