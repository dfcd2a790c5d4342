// Telling of a failure in the page's own words, with a button for each way to mend it.

import { CONTROLS, controlAt } from "./controls.js";
import { button, byId } from "./dom.js";

const SETTING = /"([a-z_]+)": ("[\w-]+"|true|false)((?:,? or "[\w-]+"(?!:))*)/g;
const ADDITION = /Add "(imputation|plausible_values|ordinal)": (".*?"|\[.*?\]|\{.*?\})\.(?= |$)/;
const RECODE = {
  labels: "the answers' numbers under Recode",
  missing_codes: "“Codes that mean no answer” under Recode",
  real_values: "“Numbers that look like codes but are answers” under Recode",
  reference: "“Reference category” under Recode",
  split: "“Split into a column for each choice” under Recode",
  reverse: "“Reverse” under Recode",
  rename: "“Name” under Recode",
  filters: "the filters",
};
const READING = {
  sheet: "Sheet",
  header_row: "Row with the names",
  separator: "Separator",
  decimal: "Decimal mark",
  encoding: "Encoding",
  keep_previews: "Keep preview responses",
  keep_identifying: "Keep identifying columns",
};
const OTHERS = { ordinal: "ordinal items", estimators: "the estimators", target: "“Or find the size for”" };

/** The settings that a message proposes, such as `"se": "bootstrap" or "jackknife"`. */
export function settingsIn(message) {
  const controls = new Set([...message.matchAll(SETTING)].map(([, path]) => controlAt(path)));
  const isNamed = (value) => message.includes(typeof value === "string" ? `"${value}"` : `": ${value}`);
  return [...controls].flatMap((control) =>
    (control?.type.choices ?? [])
      .filter(([value]) => isNamed(value))
      .map(([value, words]) => ({ control, value, words })),
  );
}

/** Quoted words may also be a column's name, so only those that a user would not choose are taken for options. */
function optionNamed(name, isSubject) {
  const control = CONTROLS.find(({ path }) => path === name || path.startsWith(`${name}.`));
  const isClear = isSubject || /[_.]/.test(name) || Object.hasOwn(OTHERS, name);
  return isClear && (Object.hasOwn(OTHERS, name) ? OTHERS[name] : control && `“${control.label}”`);
}

/** The field that a message asks to have added, as in `Add "imputation": "imp".` */
export function additionIn(message) {
  const [, path, json] = message.match(ADDITION) ?? [];
  return path && { path, value: JSON.parse(json) };
}

function additionInWords(_, path, json) {
  if (path === "ordinal") return "Mark them as ordinal under Recode.";
  return `Set “${controlAt(path).label}” to ${json.replace(/["{}[\]]/g, "")}, under More options.`;
}

export function inPageWords(message) {
  return message
    .replace(ADDITION, additionInWords)
    .replace(/,? as in \{.*?\}\}|(?<=prepare\.split) to \{.*?\}/g, "")
    .replace(/^prepare\.\w+: /, "Recode: ")
    .replace(/prepare\.(\w+)/g, (whole, step) => RECODE[step] ?? whole)
    .replace(
      /(?:[Tt]he option )?\b(header_row|keep_previews|keep_identifying)\b|[Tt]he option (\w+)/g,
      (whole, a, b) =>
        Object.hasOwn(READING, a ?? b) ? `“${READING[a ?? b]}” under How to read the file` : whole,
    )
    .replace(SETTING, (whole) => {
      const settings = settingsIn(whole);
      return settings.length
        ? `“${settings[0].control.label}: ${settings.map((s) => s.words).join(" or ")}”`
        : whole;
    })
    .replace(
      /(?<![Cc]olumn )(['"])([a-z_.]+?)(?:\.\d+)?\1(: | names)?/g,
      (whole, quote, name, after = "") => {
        const words = optionNamed(name, quote === '"' || Boolean(after));
        return words ? words + after : whole;
      },
    )
    .replace(/(^|[.?] )the (answers|filters|estimators)/g, "$1The $2");
}

const menders = [];

/** `mender` gives pairs of words and an action, for the errors that it can mend. */
export const offerFixes = (mender) => menders.push(mender);

export function tell(id, error) {
  const place = byId(id);
  const fixes = error && place.closest("#analysis") ? menders.flatMap((mender) => mender(error)) : [];
  const offered = fixes.map(([words, action]) =>
    button(words, () => (tell(id, null), action()), { className: "small" }),
  );
  place.replaceChildren(...(error ? [inPageWords(error.message), ...offered] : []));
}

/** Wraps an action so that its failure is told in the element with this id. */
export function reporting(id, action) {
  return async (...values) => {
    tell(id, null);
    try {
      await action(...values);
    } catch (error) {
      if (error.name === "AbortError") return;
      tell(id, error);
      byId(id).scrollIntoView({ block: "nearest" });
    }
  };
}

/** Runs one submission at a time, so that a second press starts no second job. */
export function onSubmit(form, problemId, action) {
  let busy = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    await reporting(problemId, action)();
    busy = false;
  });
}
