// Names and values, as SQL spells them.

/** The keywords that cannot stand for a name. */
const RESERVED = new Set(
  `all analyze and any array as asc asof between both by case cast check collate column constraint create cross
  current_date current_time current_timestamp current_user default desc distinct do else end except exists false fetch for
  foreign from full grant group having ilike in inner intersect interval into is join lateral leading left like limit natural
  not null offset on only or order outer primary qualify references returning right select session_user set some table then
  to top trailing true union unique user using values view when where window with`.split(/\s+/),
);

/** @param {string} name */
export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

/** @param {string} text */
export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/**
 * A value of the column, from the text that the server gives for it.
 * @param {{type: string}} column
 * @param {string} text
 */
export const valueIn = ({ type }, text) => (type === "BYTEA" ? `decode(${literal(text)}, 'hex')` : literal(text));

/**
 * For the console's own statements.
 * @param {{path: string[]}} object
 */
export const fullName = ({ path }) => path.map(quoted).join(".");

/**
 * As a person would type it.
 * @param {string} name
 */
export const typed = (name) => (/^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.has(name) ? name : quoted(name));

/** @param {{path: string[]}} object */
export const typedName = ({ path }) => (path[0] === "public" ? path.slice(1) : path).map(typed).join(".");

/** @param {{type: string}} column */
export const isNumber = ({ type }) => /^(\w*INT(EGER)?|DECIMAL|NUMERIC|DOUBLE|REAL)\b[^[]*$/i.test(type);

/**
 * Such a value has no order, or no literal that is like its text.
 * @param {{type: string}} column
 */
export const isNested = ({ type }) => /\[\]|^(STRUCT|MAP|JSON|RECORD)/i.test(type);
