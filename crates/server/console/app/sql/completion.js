// What the editor offers while one types.

import { typed } from "../spelling.js";
import { sql, syntaxTree } from "../vendor/codemirror.js";
import { dialect } from "./language.js";

/** @import {Item} from "../database.js" */
/** @import {Completion, CompletionSource} from "@codemirror/autocomplete" */

/**
 * @param {string} label
 * @param {string} type
 * @param {string} detail
 * @returns {Completion}
 */
const offer = (label, type, detail) => ({ label, type, detail, apply: typed(label) });

/** @param {Item} item */
const columnsOf = (item) => item.columns.map(({ name, type }) => offer(name, "property", type));

/**
 * Tables by schema, and their columns. A dot in a key would part it in two.
 * @param {Item[]} items
 */
function namespace(items) {
  const key = (/** @type {string} */ name) => name.replaceAll(".", "\\.");
  const schemas = Object.create(null);
  for (const item of items) {
    const [schema, name] = item.path;
    schemas[key(schema)] ??= { self: offer(schema, "namespace", "schema"), children: Object.create(null) };
    schemas[key(schema)].children[key(name)] = { self: offer(name, "class", item.kind), children: columnsOf(item) };
  }
  return schemas;
}

/**
 * CodeMirror offers a column only after its table and a dot. This offers those of the tables that the text names.
 * @param {Item[]} items
 * @returns {CompletionSource}
 */
const bareColumns = (items) => (context) => {
  const word = context.matchBefore(/[\p{L}\p{N}_.]*/u);
  if (!word || word.text.includes(".") || (word.text === "" && !context.explicit)) return null;
  if (/String|Comment|Quoted|Number/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name)) return null;
  const text = context.state.doc.toString();
  const words = new Set(text.toLowerCase().match(/[\p{L}\p{N}_]+/gu));
  const isNamed = (/** @type {Item} */ { path }) => words.has(path[1]) || text.includes(`"${path[1]}"`);
  const options = items
    .filter(isNamed)
    .flatMap(columnsOf)
    .map((option) => ({ ...option, boost: 1 }));
  return { from: word.from, options, validFor: /^[\p{L}\p{N}_]*$/u };
};

/** @param {Item[]} items Those that have columns. */
export const language = (items) => [
  sql({ dialect, schema: namespace(items), defaultSchema: "public", upperCaseKeywords: true }),
  dialect.language.data.of({ autocomplete: bareColumns(items) }),
];
