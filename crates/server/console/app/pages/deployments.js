// The timeline of deployments, each with its edits.

import { records } from "../api.js";
import { badge, button, html, panel, quiet, row, stack } from "../dom.js";
import { onDemand, Region } from "../region.js";
import { highlighted } from "../sql/language.js";
import { structuredPatch } from "../vendor/diff.js";
import { count, moment } from "../words.js";

/** @typedef {{object: string, kind: string, action: string, verdict: string, reason: string, chosen: string[], edits: string[]}} Change */

const PAGE_SIZE = 20;
/** Past this many, plain creations are folded away. */
const MOST_CREATIONS = 5;
const DIFF_MILLIS = 3000;

/** @type {Record<string, import("../dom.js").Tone>} */
const TONES = { safe: "good", rebuild: "good", replay_optional: "warn", acknowledge: "warn", replay_required: "bad" };

/** @param {string[]} lines Each starts with its sign. */
function diff(lines) {
  const line = (/** @type {string} */ text) =>
    html(text[0] === "+" ? "ins" : text[0] === "-" ? "del" : "span", {}, text);
  return html("pre", { class: "diff" }, lines.map(line));
}

/** @param {Change} change */
const isPlainCreation = ({ action, verdict }) => action === "create" && verdict === "safe";

/** @param {Change} it */
const change = (it) =>
  html(
    "div",
    { class: "stack tight" },
    row(
      html("span", {}, `${it.action} ${it.kind} `, html("strong", {}, it.object)),
      badge({ tone: TONES[it.verdict], text: it.verdict.replace("_", " ") }),
      !isPlainCreation(it) && quiet(it.reason),
      it.chosen.length > 0 && html("code", {}, it.chosen.join(" ")),
    ),
    it.edits.length > 0 && diff(it.edits),
  );

/** @param {number} id */
const definitions = async (id) =>
  (await records("SELECT definitions FROM system.deployments WHERE id = $1", id))[0]?.definitions ?? "";

/** @param {number} id */
async function textDiff(id) {
  const [before, after] = await Promise.all([definitions(id - 1), definitions(id)]);
  const found = structuredPatch("", "", before, after, "", "", { context: 3, timeout: DIFF_MILLIS });
  if (!found) return quiet("The two are too different to compare.");
  return found.hunks.length > 0 ? found.hunks.map((hunk) => diff(hunk.lines)) : quiet("The text is the same.");
}

/** @param {Record<string, string>} it */
function deployment(it) {
  const id = Number(it.id);
  /** @type {Change[]} */
  const changes = JSON.parse(it.changes);
  const creations = changes.filter(isPlainCreation);
  const isFolded = creations.length > MOST_CREATIONS;
  return panel(
    null,
    row(
      html("h2", {}, `Deployment ${id}${it.rollback_to && `, a rollback to ${it.rollback_to}`}`),
      quiet(
        [moment(it.deployed_at), it.deployed_by && `by ${it.deployed_by}`, `version ${it.version}`]
          .filter(Boolean)
          .join(" · "),
      ),
    ),
    changes.filter((one) => !isFolded || !isPlainCreation(one)).map(change),
    isFolded && onDemand(`${count(creations.length, "object")} created`, async () => creations.map(change)),
    id > 1 && onDemand(`The text, against deployment ${id - 1}`, () => textDiff(id)),
    onDemand("All definitions", async () => highlighted(await definitions(id))),
  );
}

/** @param {number} below An id. @returns {Promise<HTMLElement[]>} */
async function older(below) {
  const columns = "id, version, deployed_at, deployed_by, rollback_to, changes";
  const page = await records(
    `SELECT ${columns} FROM system.deployments WHERE id < $1 ORDER BY id DESC LIMIT ${PAGE_SIZE}`,
    below,
  );
  const last = Number(page.at(-1)?.id ?? 1);
  const rest = new Region();
  rest.element.replaceChildren(row(button("Show older deployments", () => rest.show(() => older(last)))));
  return last > 1 ? [...page.map(deployment), rest.element] : page.map(deployment);
}

/** @returns {import("../routes.js").Page} */
export function deploymentsPage() {
  const timeline = new Region();
  const none = () =>
    panel(
      null,
      quiet("There are none to show. ", html("code", {}, "evenkeel apply"), " deploys a folder of SQL files."),
    );
  /** @type {{latest: number, panels: HTMLElement[]} | undefined} */
  let shown;
  // The panels are kept until there is a new deployment, so that what has been unfolded stays so.
  const load = async () => {
    const latest = Number((await records("SELECT count(*) AS total FROM system.deployments"))[0].total);
    if (shown?.latest !== latest) shown = { latest, panels: latest > 0 ? await older(latest + 1) : [none()] };
    return shown.panels;
  };
  return {
    title: "Deployments",
    element: stack(html("h1", {}, "Deployments"), timeline.element),
    update: ({ version, trouble }) => trouble ?? timeline.follow(version, load),
  };
}
