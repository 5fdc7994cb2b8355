// @ts-check
// What a search and a tail share: each goes on by posting the form #more, and takes the parts that it needs of the reply.

/** @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Posts the form. The reply is either a page with results, or the trouble and whether that may pass by itself.
 * @param {AbortSignal} signal
 * @returns {Promise<{page: Document} | {trouble: string, passing: boolean}>}
 */
export async function step(signal) {
  const form = /** @type {HTMLFormElement} */ (part("more"));
  const body = new URLSearchParams([...form.querySelectorAll("input")].map(({ name, value }) => [name, value]));
  try {
    const reply = await fetch(location.href, { method: "POST", body, signal: AbortSignal.any([signal, AbortSignal.timeout(30_000)]) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (page.getElementById("results")) return { page };
    const said = reply.ok ? ".notice.bad" : "main h1, main h1 + p";
    const trouble = [...page.querySelectorAll(said)].map((element) => element.textContent?.trim()).join(". ");
    return {
      trouble: reply.status === 401 ? "Your login has ended. Reload the page to log in again." : trouble || `The node answers with status ${reply.status}.`,
      passing: reply.status >= 500,
    };
  } catch {
    return { trouble: "The node does not answer.", passing: true };
  }
}

/**
 * Puts a part of a reply in place of the page's own. One that is the same stays, with its focus and selection.
 * @param {Document} page
 * @param {string} id
 */
export function renew(page, id) {
  const fresh = page.getElementById(id);
  if (fresh && !fresh.isEqualNode(part(id))) part(id).replaceWith(fresh);
}

// An address has no room for a long key, but its fingerprint is enough.
document.querySelector(".conditions")?.addEventListener("submit", () => {
  const key = /** @type {HTMLInputElement} */ (document.querySelector("[name=key]"));
  key.value = key.value.replace(/^(.{256}).{768,}( #[0-9a-f]{16})\s*$/su, "$1…$2");
});

/** @param {Document} page */
export const rowsOf = (page) => [...(page.getElementById("rows")?.children ?? [])];

/** @param {string} text empty once all is well */
export function complain(text) {
  if (part("trouble").textContent === text) return;
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", textContent: text });
  part("trouble").replaceChildren(...(text ? [notice] : []));
}
