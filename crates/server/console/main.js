// Shows the page that the address names.

import * as api from "./api.js";
import { alert } from "./dom.js";
import { editor } from "./editor.js";
import { overview } from "./graph.js";
import { withLinks } from "./links.js";
import { deployments, quarantine } from "./logs.js";
import { object } from "./object.js";

const PAGES = new Map(Object.entries({ "": overview, sql: editor, quarantine, deployments, object }));
const LIVE_MILLIS = 2000;
const main = document.querySelector("main");
let visit = 0;
let timer;

async function show() {
  const own = ++visit;
  const [, name = "", argument = ""] = location.hash.split("/");
  const page = PAGES.get(name) ?? overview;
  clearTimeout(timer);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  const content = await api
    .objects()
    .then((database) => {
      document.querySelector("#version").textContent = `version ${database.version}`;
      return page(withLinks(database), decodeURIComponent(argument));
    })
    .catch((error) => alert(error.message));
  if (own !== visit) return;
  // Replacing an overview that has not changed would lose its focus and scrolling.
  if (page !== overview || !content.isEqualNode(main.firstChild)) main.replaceChildren(content);
  if (page === overview) timer = setTimeout(show, LIVE_MILLIS);
}

addEventListener("hashchange", show);
show();
