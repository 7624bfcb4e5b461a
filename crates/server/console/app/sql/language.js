// evenkeel's SQL as CodeMirror knows it, and its colours.

import { html } from "../dom.js";
import { highlightCode, PostgreSQL, SQLDialect, tags } from "../vendor/codemirror.js";

// PostgreSQL's own list has words such as "name" and "day", which are columns far more often.
const KEYWORDS = `add all alter analyze and any as asc asof assertion begin between by cascade case cast change check clone
  column comment commit conflict constraint copy create cross default delete desc describe distinct do drop else end erase
  except exists explain false filter for foreign from full function grant group having if ilike in index inner insert intersect
  interval into is join key lateral left like limit match_condition matched materialized merge natural not nothing null nulls
  of offset on optimize or order outer over overwrite partition pipeline primary qualify quarantine recursive references
  refresh rename replace reset restore retry returning revoke right rollback savepoint schema select set show sink source
  stream table temporary then to true truncate union unique update using vacuum values view watermark when where window with`;

const TYPES = `bigint boolean bytea date decimal double int integer json jsonb numeric precision real smallint text time
  timestamp timestamptz uuid varchar`;

const words = (/** @type {string} */ list) => list.split(/\s+/).join(" ");

export const dialect = SQLDialect.define({ ...PostgreSQL.spec, keywords: words(KEYWORDS), types: words(TYPES) });

export const COLOURS = [
  { tag: tags.keyword, color: "var(--keyword)" },
  { tag: tags.typeName, color: "var(--accent)" },
  { tag: tags.special(tags.string), color: "var(--text)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: tags.comment, color: "var(--quiet)" },
];

/** @type {Parameters<typeof highlightCode>[2]} */
const colourer = {
  style: (own) =>
    COLOURS.find(({ tag }) => own.some((it) => [tag].flat().some((one) => it.set.includes(one))))?.color ?? null,
};

/** @param {string} sql */
export function highlighted(sql) {
  const element = html("pre", { class: "sql" });
  const put = (/** @type {string} */ text, /** @type {string} */ color) =>
    element.append(color ? html("span", { style: { color } }, text) : text);
  highlightCode(sql, dialect.language.parser.parse(sql), colourer, put, () => element.append("\n"));
  return element;
}
