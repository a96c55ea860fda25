// Every page works without this script. It keeps pages live, and adds tabs, copying and local times.

const REFRESH_MS = 1500;

/**
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {HTMLElement[]}
 */
const all = (selector, root = document) =>
  [...root.querySelectorAll(selector)].map((element) => /** @type {HTMLElement} */ (element));

function localizeTimes() {
  const words = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
  /** @type {[Intl.RelativeTimeFormatUnit, number][]} */
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ];
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const seconds = (at.getTime() - Date.now()) / 1000;
    const unit = units.find(([, length]) => Math.abs(seconds) >= length);
    time.textContent = unit
      ? words.format(Math.round(seconds / unit[1]), unit[0])
      : seconds > 5
        ? "within a minute"
        : "just now";
    time.title = at.toLocaleString();
  }
}

/**
 * Forms that are still there stay untouched, with what was typed. New ones go last, and a settled
 * one keeps its place, so that no other button slides under a finger that is about to approve.
 * @param {HTMLElement} region
 * @param {HTMLElement} fresh
 */
function mergeForms(region, fresh) {
  const incoming = all(":scope > *", fresh);
  for (const shown of all(":scope > *", region)) {
    if (incoming.some(({ id }) => id === shown.id)) continue;
    if (shown.matches("form") && incoming.some((other) => other.matches("form")))
      shown.inert = true;
    else shown.remove();
  }
  region.append(...incoming.filter(({ id }) => !document.getElementById(id)));
}

/** Each live region as the server last sent it. */
const sent = new Map(all("[data-live]").map((region) => [region.id, region.innerHTML]));

/** @param {string} url */
async function refresh(url) {
  const response = await fetch(url);
  if (response.redirected) return location.assign(response.url);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    region.dataset.live = fresh?.dataset.live ?? "";
    if (!fresh || sent.get(region.id) === fresh.innerHTML) continue;
    sent.set(region.id, fresh.innerHTML);
    if ("keyed" in region.dataset) {
      mergeForms(region, fresh);
      continue;
    }
    const opened = all("details[open]", region).map(({ id }) => id);
    const focused = all("a, button, summary", region).findIndex((control) =>
      control.matches(":focus"),
    );
    region.replaceChildren(...fresh.childNodes);
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
    all("a, button, summary", region)[focused]?.focus({ preventScroll: true });
  }
}

async function keepLive() {
  const url = all("[data-live]")[0]?.dataset.live;
  if (!url) return;
  if (!document.hidden) {
    all("#offline")[0].hidden = await refresh(url).then(
      () => true,
      () => false,
    );
    localizeTimes();
  }
  setTimeout(keepLive, REFRESH_MS);
}

function setUpTabs() {
  const tabs = all("[role=tab]");
  /** @param {HTMLElement | undefined} chosen */
  const choose = (chosen) => {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      all(`#${tab.getAttribute("aria-controls")}`)[0].hidden = tab !== chosen;
    }
  };
  for (const tab of tabs) tab.addEventListener("click", () => choose(tab));
  choose(tabs.find((tab) => tab.ariaSelected === "true"));

  const picker = document.querySelector("select#client");
  if (!(picker instanceof HTMLSelectElement)) return;
  const pick = () => {
    for (const block of all("[data-client]")) block.hidden = block.dataset.client !== picker.value;
  };
  picker.addEventListener("change", pick);
  pick();
}

function setUpEditor() {
  const text = document.querySelector(".editor textarea");
  if (!(text instanceof HTMLTextAreaElement)) return;
  const [gutter] = all(".editor pre");
  const number = () => {
    text.rows = text.value.split("\n").length + 1;
    gutter.textContent = Array.from({ length: text.rows }, (_, line) => line + 1).join("\n");
  };
  number();
  text.addEventListener("input", number);
  for (const link of all("[data-line]")) {
    const line = Number(link.dataset.line) - 1;
    const mark = Object.assign(document.createElement("mark"), {
      textContent: link.dataset.message,
      ariaHidden: "true",
    });
    mark.style.setProperty("--line", String(line));
    gutter.before(mark);
    text.addEventListener("input", () => mark.remove());
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const before = text.value.split("\n").slice(0, line);
      const at = before.join("").length + line + Number(link.dataset.column) - 1;
      text.focus({ preventScroll: true });
      text.setSelectionRange(at, at);
      mark.scrollIntoView({ block: "center" });
    });
  }
}

for (const button of all("[data-copy]")) {
  button.addEventListener("click", async () => {
    const [source] = all(`#${button.dataset.copy}`);
    // Selected, it can be copied by hand where the page has no clipboard, as over plain HTTP.
    getSelection()?.selectAllChildren(source);
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  });
}

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

localizeTimes();
setUpTabs();
setUpEditor();
setTimeout(keepLive, 300);
