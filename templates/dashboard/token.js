// The token that admits this browser. It arrives in the address, which then loses it, so a link to a page is safe to share.
// It is no cookie, since a browser would send that to every other port of this machine.

import { forBrowser, forTab } from "storage.js";

const given = new URLSearchParams(location.search).get("token");
let token = given ?? forTab.get("token") ?? forBrowser.get("token") ?? "";
if (given != null) history.replaceState(null, "", location.pathname + location.hash);
forTab.set("token", token);

export const authorization = () => ({ Authorization: `Bearer ${encodeURIComponent(token)}` });

/** The server has accepted the token, so other tabs and bookmarks may use it until the server stops. */
export const shareToken = () => forBrowser.set("token", token);

export function useToken(fresh) {
  token = fresh;
  forTab.set("token", token);
  dispatchEvent(new Event("token"));
}

/** Resolves once there is another token to try: from another tab, or pasted here. */
export function anotherToken() {
  const shared = forBrowser.get("token");
  if (shared && shared !== token) return useToken(shared);
  const listening = new AbortController();
  addEventListener("storage", ({ key, newValue }) => key === "loopx.token" && newValue && useToken(newValue), { signal: listening.signal });
  return new Promise((found) => addEventListener("token", found, { once: true })).finally(() => listening.abort());
}
