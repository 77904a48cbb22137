// Every state of the explorer is a URL that the server renders. This only swaps that in without a reload.
let latestRequest = 0;

async function loadPage(url, updateHistory) {
  const request = ++latestRequest;
  let text;
  try {
    text = await (await fetch(url)).text();
  } catch {
    document.getElementById("status").textContent = "The server has stopped. Run defendotron explore again.";
    return;
  }
  if (request !== latestRequest) return;
  const replacement = new DOMParser().parseFromString(text, "text/html");
  const focused = document.activeElement;
  const isTyping = focused.matches("input:not([type=checkbox])");
  for (const part of document.querySelectorAll("[data-part]")) {
    if (isTyping && updateHistory && part.contains(focused)) continue;
    const scrollOffsets = [...part.querySelectorAll("[data-scrolls]")].map((element) => [element.scrollLeft, element.scrollTop]);
    const children = [...(replacement.getElementById(part.id)?.childNodes ?? [])];
    // What was typed in a field is not among its attributes, so fields are replaced.
    if (part.querySelector("input, select")) part.replaceChildren(...children);
    else patchChildren(part, children);
    part.querySelectorAll("[data-scrolls]").forEach((element, index) => element.scrollTo(...(scrollOffsets[index] ?? [0, 0])));
  }
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  if (updateHistory) history[isTyping ? "replaceState" : "pushState"](null, "", url);
}

// Laying out a large graph again dominates the latency, so nodes are kept where they can be.
function patchChildren(parent, children) {
  if (parent.childNodes.length !== children.length) return parent.replaceChildren(...children);
  let node = parent.firstChild;
  for (const replacement of children) {
    const next = node.nextSibling;
    if (!node.isEqualNode(replacement)) updateNode(node, replacement);
    node = next;
  }
}

function updateNode(node, replacement) {
  if (!node.tagName || node.tagName !== replacement.tagName) return node.replaceWith(replacement);
  for (const name of new Set([...node.getAttributeNames(), ...replacement.getAttributeNames()])) {
    const value = replacement.getAttribute(name);
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  patchChildren(node, [...replacement.childNodes]);
}

function submitForm(event) {
  const form = event.target.closest("form");
  if (!form) return;
  event.preventDefault();
  if (event.target.type === "range") event.target.labels[0].querySelector("output").value = event.target.value;
  const fields = [...new FormData(form)].filter(([name, value]) => value !== "" || name.startsWith("u:"));
  loadPage(`${location.pathname}?${new URLSearchParams(fields)}`, true);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("main a:not([download])");
  if (link?.pathname !== location.pathname || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  loadPage(link.href, true);
});
document.addEventListener("input", submitForm);
document.addEventListener("submit", submitForm);
addEventListener("popstate", () => loadPage(location.href, false));
document.querySelector(".card:has(h2 [aria-current])")?.scrollIntoView({ block: "nearest", inline: "center" });
scrollTo(0, 0);
