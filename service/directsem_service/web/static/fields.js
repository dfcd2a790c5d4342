// The kinds of control. Each turns its raw contents into a request's value (`read`) and back (`show`).
// `show` gives undefined for a value that the control cannot hold.

const linesOf = (text) => text.match(/\S.*/g)?.map((line) => line.trim()) ?? [];
const isTextList = (value) => Array.isArray(value) && value.every((entry) => typeof entry === "string");

function numbersIn(text) {
  const words = text.split(/;|,\s|\s/).filter(Boolean);
  const stray = words.find((word) => !Number.isFinite(Number(word)));
  if (stray)
    throw new Error(`'${stray}' is not a number. Use a decimal point, and semicolons between numbers.`);
  return words.map(Number);
}

function sizesIn(text) {
  if (!text.includes(";") && /\d[,.' ]\d{3}\b/.test(text))
    throw new Error(`'${text}' could be one number or several. Put a semicolon after each size.`);
  const words = text.split(text.includes(";") ? ";" : /[,\s]/).map((word) => word.trim());
  const stray = words.find((word) => !/^(\d*|\d{1,3}([,.' ]\d{3})+)$/.test(word));
  if (stray) throw new Error(`'${stray}' is not a whole number. Put a semicolon after each size.`);
  return words.filter(Boolean).map((word) => Number(word.replace(/\D/g, "")));
}

/** Lines such as `name: entries`. */
function namedLines(text, read) {
  const pairs = linesOf(text).map((line) => {
    const [, name, entries] = line.match(/^(.+):(.+)$/) ?? [];
    if (!name) throw new Error(`Write a name, a colon and its values in place of '${line}'.`);
    return [name.trim(), read(entries)];
  });
  if (new Set(pairs.map(([name]) => name)).size < pairs.length) throw new Error("A name is given twice.");
  return Object.fromEntries(pairs);
}

const namesIn = (text) => linesOf(text.replace(/[;,]/g, "\n"));

export const text = (placeholder = "") => ({
  tag: "input",
  properties: { placeholder },
  read: String,
  show: String,
});

export const passage = (placeholder) => ({
  tag: "textarea",
  properties: { placeholder, rows: 3, spellcheck: false },
  read: String,
  show: (value) => (typeof value === "string" ? value : undefined),
});

export const number = (placeholder, limits = {}) => ({
  tag: "input",
  properties: { placeholder, inputMode: "decimal" },
  read(raw) {
    const { min = -Infinity, max = Infinity, whole } = limits;
    const value = Number(raw);
    if (!Number.isFinite(value) || (whole && !(/^\s*\d+\s*$/.test(raw) && Number.isSafeInteger(value))))
      throw new Error(
        whole ? "Give a whole number, in digits alone." : "Give a number, with a decimal point.",
      );
    if (value < min || value > max)
      throw new Error(max < Infinity ? `Give a number from ${min} to ${max}.` : `Give at least ${min}.`);
    return value;
  },
  show: (value) => (typeof value === "number" ? String(value) : undefined),
});

export const count = (placeholder, min = 2, max = Infinity) => number(placeholder, { min, max, whole: true });

/** `choices` are pairs of a value and its words. */
export const choice = (unset, ...choices) => ({
  tag: "select",
  choices: [["", unset], ...choices],
  read: (raw) => choices.find(([value]) => String(value) === raw)[0],
  show: (given) => (choices.some(([value]) => value === given) ? String(given) : undefined),
});

export const yesOrNo = (unset) => choice(unset, [true, "Yes"], [false, "No"]);

export const ticks = (...choices) => ({ tag: "ticks", choices, read: (raw) => raw, show: (value) => value });

/** A column is held by its stored name, so that the choice follows a renaming. */
export const column = {
  tag: "select",
  isColumn: true,
  read: (raw, { nameOf }) => nameOf(raw),
  show: (name, { storedAs }) => storedAs(name),
};

export const columns = (least = 1) => ({
  tag: "select",
  isColumn: true,
  properties: { multiple: true, size: 4 },
  read(raw, { nameOf }) {
    if (raw.length < least)
      throw new Error(`Choose at least ${least}. Shift-click chooses a run of columns.`);
    return raw.map(nameOf);
  },
  show: (names, { storedAs }) => names.map(storedAs),
});

export const lines = (placeholder) => ({
  ...passage(placeholder),
  read: linesOf,
  show: (value) => (isTextList(value) ? value.join("\n") : undefined),
});

export const numbers = (placeholder) => ({
  ...text(placeholder),
  read: numbersIn,
  show: (all) => all.join("; "),
});

export const sizes = { ...text("100; 200; 400"), read: sizesIn, show: (all) => `${all.join("; ")};` };

export const namedNumbers = (placeholder) => ({
  ...passage(placeholder),
  read: (raw) => namedLines(raw, numbersIn),
  show: (value) =>
    Object.entries(value)
      .map(([name, all]) => `${name}: ${all.join("; ")}`)
      .join("\n"),
});

export const rowsOfNames = (placeholder) => ({
  ...passage(placeholder),
  read: (raw) => linesOf(raw).map(namesIn),
  show: (rows) =>
    /[;,]/.test(rows.flat().join("")) ? undefined : rows.map((row) => row.join(", ")).join("\n"),
});

export const shares = (placeholder) => ({
  ...passage(placeholder),
  read: (raw) => namedLines(raw, (entry) => number().read(entry)),
  show: (value) =>
    Object.entries(value)
      .map(([name, share]) => `${name}: ${share}`)
      .join("\n"),
});

/** The columns that a name with `*` for a number stands for, in order of that number. */
function matching(pattern, names) {
  if (!pattern.includes("*")) return [pattern];
  const form = new RegExp(`^${pattern.split("*").map(RegExp.escape).join("\\d+")}$`);
  const found = names
    .filter((name) => form.test(name))
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  if (!found.length) throw new Error(`No column is called like '${pattern}'.`);
  return found;
}

export const namedColumns = (placeholder) => ({
  ...passage(placeholder),
  read: (raw, { names }) =>
    namedLines(raw, (entries) => namesIn(entries).flatMap((name) => matching(name, names))),
  show: (value) =>
    /[;,:*]/.test(Object.values(value).flat().join(""))
      ? undefined
      : Object.entries(value)
          .map(([name, all]) => `${name}: ${all.join(", ")}`)
          .join("\n"),
});
