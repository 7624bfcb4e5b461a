// Calls to the server.

async function call(path, options) {
  // A page opened with a password in its address may not fetch relative to that address.
  const response = await fetch(location.origin + path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  const body = await response.json();
  if (body.error) throw Object.assign(new Error(body.error.message), body.error);
  return body;
}

export const objects = () => call("/v1/objects");

/** Values come as text, since a JavaScript number would round a long id. */
export function sql(text, { params, maxRows = 1000, signal } = {}) {
  const body = params ? JSON.stringify({ sql: text, params }) : text;
  return call(`/v1/sql?as_text=true&max_rows=${maxRows}`, { method: "POST", body, signal });
}

/** The rows as objects. */
export async function records(text, ...params) {
  const { columns, rows } = await sql(text, { params, maxRows: 10000 });
  return rows.map((row) => Object.fromEntries(columns.map(({ name }, at) => [name, row[at]])));
}

export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;
