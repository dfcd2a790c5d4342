// The little of lavaan's syntax that the page must know. The server reads the model.

const TOKEN = /"(?:[^"\n]|"")+"|[#!].*|[\p{L}\p{N}_.][\p{L}\p{M}\p{N}_.]*/gu;

export const quoted = (name) =>
  /^[\p{L}_][\p{L}\p{M}\p{N}_.]*$/u.test(name) && name !== "NA" ? name : `"${name.replaceAll('"', '""')}"`;

const unquoted = (token) => (token.startsWith('"') ? token.slice(1, -1).replaceAll('""', '"') : token);

export const wordsIn = (text) => (text.match(TOKEN) ?? []).map(unquoted);

/** `names` maps old names to new ones, all at once. */
export const renamed = (text, names) =>
  text.replace(TOKEN, (token) =>
    names.has(unquoted(token)) && !/^[\d.]+$/.test(token) ? quoted(names.get(unquoted(token))) : token,
  );

export const hasProduct = (text) =>
  /:(?!=)/.test(text.replace(TOKEN, "x").replace(/^\s*x\s*:\s*x\s*$/gm, ""));

/** lavaan syntax, or the JSON form. */
export function modelOf(text) {
  if (!text.trimStart().startsWith("{")) return text.trim() && text;
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The model starts like JSON but is not: ${error.message}`);
  }
}

export const textOf = (model) => (typeof model === "string" ? model : JSON.stringify(model, null, 2));
