// @ts-check
// Copies the doctor's commands, and shows that an audit is under way.

for (const button of document.querySelectorAll(".command button")) {
  const text = /** @type {Element} */ (button.previousElementSibling);
  // Only a page on localhost or with TLS has a clipboard. On any other, a click on the text selects all of it.
  button.toggleAttribute("hidden", !navigator.clipboard);
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text.textContent ?? "");
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

const form = /** @type {HTMLFormElement} */ (document.getElementById("audit"));
const status = /** @type {HTMLElement} */ (document.getElementById("auditing"));
form.addEventListener("submit", () => {
  const watch = new FormData(form).get("watch");
  status.textContent = watch ? `Watching for ${watch}…` : "Auditing…";
});
addEventListener("pageshow", () => (status.textContent = ""));
