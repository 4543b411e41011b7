import { store } from "../data/store.js";

function read() {
  const [, page, id] = location.hash.split("/");
  return { page, id: id?.match(/^[\w-]+/)?.[0] };
}

/** The address `#/page/id`. */
export const route = store(read());
addEventListener("hashchange", () => route.set(read()));

export const link = (page, id) => (id ? `#/${page}/${id}` : `#/${page}`);

/** Goes there at once, so that the next key pressed acts on what has been selected. */
export function go(page, id, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(page, id));
  route.set(read());
}
