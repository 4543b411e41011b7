import { store } from "../data/store.js";

function read() {
  const [, path, query] = location.hash.match(/^([^?]*)\??(.*)$/s);
  const [, page, id] = path.split("/");
  return { page, id: id?.match(/^[\w-]+/)?.[0], query: Object.fromEntries(new URLSearchParams(query)) };
}

/** The address `#/page/id?query`. */
export const route = store(read());
addEventListener("hashchange", () => route.set(read()));

/** Empty values of `query` are left out. */
export function link(page, id, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return (id ? `#/${page}/${id}` : `#/${page}`) + (search && `?${search}`);
}

/** Goes there at once, so that the next key pressed acts on what has been selected. */
export function go(page, id, { replace = false, query = {} } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(page, id, query));
  route.set(read());
}
