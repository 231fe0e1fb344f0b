// Keeps the page fresh, and presses buttons without leaving it. Everything also works without this script.

import { morph } from "./morph.js";

const [SHORTEST_PAUSE, LONGEST_PAUSE, PATIENCE, NOTICE_TIME] = [1000, 30000, 30000, 6000];
const [main, outage, notice, toggle] = ["main", "outage", "notice", "live"].map((id) => document.getElementById(id));
let timer, noticeTimer, newest = 0, pressing = false;

const isLive = () => toggle.getAttribute("aria-pressed") === "true";
const ask = (url, method) => fetch(url, { method, headers: { "X-Cronkit-Live": "1" }, signal: AbortSignal.timeout(PATIENCE) });
const rowsOf = (root) => [...root.querySelectorAll("tr[id]")].map((row) => row.id).join();

async function refresh({ pressed = false } = {}) {
  clearTimeout(timer);
  const [turn, began] = [++newest, performance.now()];
  let pause = SHORTEST_PAUSE;
  if (pressed || (isLive() && !document.hidden)) {
    const answer = await load();
    if (turn !== newest) return;
    show(answer, pressed);
    // A page that is costly to make is asked for less often. One that waits on an outage costs nothing.
    if (answer.status < 500) pause = Math.min(Math.max(10 * (performance.now() - began), pause), LONGEST_PAUSE);
  }
  timer = setTimeout(refresh, pause);
}

async function load() {
  try {
    const response = await ask(location.href, "GET");
    return { status: response.status, page: new DOMParser().parseFromString(await response.text(), "text/html") };
  } catch {
    return {};
  }
}

function show({ status, page }, pressed) {
  if (status === 401) return location.reload();
  const fresh = page?.getElementById("main");
  if (!fresh) return warn(status ? `The dashboard answered with status ${status}.` : "The dashboard does not answer.");
  if (status === 503 && !document.getElementById("problem")) {
    return warn(`${fresh.querySelector("h1").textContent}. ${fresh.querySelector("p").textContent}`);
  }
  warn("");
  // Another row's button must not slide under the pointer.
  if (!pressed && main.querySelector("tr button:hover") && rowsOf(main) !== rowsOf(fresh)) return;
  document.title = page.title;
  morph(main, fresh);
}

function warn(reason) {
  const text = reason && `${reason}\nWhat you see is out of date. Trying again…`;
  if (outage.textContent !== text) outage.textContent = text;
}

function tell(message, isProblem) {
  notice.textContent = message;
  notice.classList.toggle("problem", isProblem);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), isProblem ? 3 * NOTICE_TIME : NOTICE_TIME);
}

async function press(form) {
  try {
    const response = await ask(form.action, "POST");
    if (response.status !== 401) tell(await response.text(), !response.ok);
  } catch {
    tell("The dashboard did not answer. Check whether the change was made before you try again.", true);
  }
  await refresh({ pressed: true });
}

main.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (pressing || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  pressing = true;
  await press(form).finally(() => (pressing = false));
});

main.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault(); // A double click is one press.
});

document.addEventListener("keydown", (event) => {
  const search = main.querySelector("[aria-keyshortcuts='/']");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});

toggle.addEventListener("click", () => {
  toggle.setAttribute("aria-pressed", !isLive());
  refresh();
});

document.addEventListener("visibilitychange", () => refresh());
toggle.hidden = false;
timer = setTimeout(refresh, SHORTEST_PAUSE);
