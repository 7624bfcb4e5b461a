// The shell: the header, and the page that the address names.

import { login } from "./api.js";
import { alert, button, html, patch, quiet, setText } from "./dom.js";
import { objectPage } from "./object/page.js";
import { activityPage } from "./pages/activity.js";
import { checksPage } from "./pages/checks.js";
import { deploymentsPage } from "./pages/deployments.js";
import { acceptDrops, loadPage } from "./pages/load.js";
import { overviewPage } from "./pages/overview.js";
import { quarantinePage } from "./pages/quarantine.js";
import { poll, refresh } from "./poll.js";
import { address, currentRoute, idOf } from "./routes.js";
import { account, signInForm } from "./session.js";
import { sqlPage } from "./sql/page.js";
import { moment, number } from "./words.js";

/** @import {Database} from "./database.js" */
/** @import {Page, Route} from "./routes.js" */

const SECTIONS = [
  { path: "", label: "Overview" },
  { path: "sql", label: "SQL" },
  { path: "load", label: "Load" },
  { path: "checks", label: "Checks" },
  { path: "quarantine", label: "Quarantine" },
  { path: "deployments", label: "Deployments" },
  { path: "activity", label: "Activity" },
];

/**
 * A small note beside a section's name.
 * @param {string} tone
 */
const marker = (tone) => html("span", { class: `marker ${tone}` });
const markers = new Map(
  Object.entries({ "": marker("bad"), sql: marker("accent"), checks: marker("bad"), quarantine: marker("warn") }),
);
const mark = (/** @type {string} */ path, /** @type {string} */ text) =>
  setText(markers.get(path) ?? html("span"), text);

const links = SECTIONS.map(({ path, label }) => html("a", { href: address(path) }, label, " ", markers.get(path)));
const nav = html("nav", { "aria-label": "Sections", hidden: true }, links);
const version = html("span", { id: "version" });
const who = html("span", { class: "row" });
const banner = html("div", { class: "banner" });
const main = html("main", { tabindex: -1 }, quiet("Loading…"));
const form = signInForm(refresh);

// These pages last as long as the tab, so that a running statement or a chosen file outlasts a visit to another.
const overview = overviewPage();
const editor = sqlPage((isRunning) => mark("sql", isRunning ? "running" : ""));
const loader = loadPage();

/** @type {Database | null} */
let database = null;
/** @type {{key: string, page: Page} | null} */
let shown = null;

/** @param {Route} route @returns {Page} */
function pageFor({ page, name }) {
  if (["object", "source", "sink"].includes(page)) return objectPage(idOf(name, page), name);
  if (page === "sql") return editor;
  if (page === "load") return loader;
  if (page === "checks") return checksPage();
  if (page === "quarantine") return quarantinePage();
  if (page === "deployments") return deploymentsPage();
  if (page === "activity") return activityPage();
  return overview;
}

function navigate() {
  if (!database || form.isConnected) return;
  const route = currentRoute();
  const key = idOf(route.name, route.page);
  if (shown?.key !== key) {
    const isFirst = shown === null;
    shown?.page.leave?.();
    shown = { key, page: pageFor(route) };
    main.replaceChildren(shown.page.element);
    scrollTo(0, 0);
    if (!isFirst) main.focus({ preventScroll: true });
  }
  for (const link of links) link.ariaCurrent = link.hash === address(route.page) ? "page" : null;
  nav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  document.title = `${shown.page.title} · evenkeel`;
  shown.page.enter?.(route);
  shown.page.update(database);
}

/** @param {Database} seen */
function show(seen) {
  if (form.isConnected && seen.trouble) return;
  // Nothing that one user has seen or typed may stay for the next.
  if (database && database.session.user !== seen.session.user && seen.session.user !== null) return location.reload();
  database = seen;
  form.remove();
  nav.hidden = false;
  const failing = [...seen.items.values()].filter((item) => item.state.tone === "bad");
  const tally = (/** @type {number} */ total) => (total > 0 ? number(total) : "");
  mark("", tally(failing.length));
  mark("checks", tally(failing.filter((item) => item.kind === "assertion").length));
  mark("quarantine", tally(seen.quarantine.reduce((sum, table) => sum + Number(table.total), 0)));
  setText(version, `version ${number(seen.version)}`);
  patch(
    who,
    account(seen.session, (message) => patch(banner, alert(message))),
  );
  patch(banner, seen.trouble !== null && alert(`${seen.trouble} What is shown is from ${moment(seen.seenAt)}.`));
  if (shown) shown.page.update(seen);
  else navigate();
}

function askToSignIn() {
  if (form.isConnected) return;
  shown?.page.leave?.();
  shown = null;
  nav.hidden = true;
  document.querySelector("dialog")?.close();
  [version, who, banner].forEach((part) => part.replaceChildren());
  document.title = "Sign in · evenkeel";
  main.replaceChildren(form);
  form.querySelector("input")?.focus();
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  const [target] = event.composedPath();
  const isTyping = target instanceof HTMLElement && (target.isContentEditable || target.matches("input, select"));
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !shown) return;
  event.preventDefault();
  if (shown.page !== overview) {
    location.hash = address("");
    navigate();
  }
  overview.search();
}

const icon = html("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 });
document.body.append(
  button("Skip to the page", () => main.focus(), { class: "skip" }),
  html(
    "header",
    {},
    html("a", { class: "brand", href: address("") }, icon, "evenkeel"),
    nav,
    html("div", { class: "row account quiet" }, version, who),
  ),
  banner,
  main,
);
addEventListener("hashchange", navigate);
addEventListener("keydown", searchOnSlash);
login.addEventListener("ended", askToSignIn);
login.addEventListener("left", () => location.reload());
acceptDrops((files) => {
  if (!shown) return;
  location.hash = address("load");
  navigate();
  loader.choose(files);
});
poll(show, (trouble) => form.isConnected || patch(main, alert(trouble)));
