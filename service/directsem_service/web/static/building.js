// Writes a model of a usual kind from the scales and columns chosen for its roles.

import { byId, counted, element } from "./dom.js";
import { replaceRange } from "./editor.js";
import { onSubmit, tell } from "./messages.js";
import { batteries, mayReplace, namer, state, variables } from "./state.js";
import { quoted } from "./syntax.js";

const ROLES = { X: "Predictor", M: "Mediator", W: "Moderator", Y: "Outcome" };
const PATTERNS = {
  factors: "",
  path: "Y ~ X",
  mediation: "M ~ X\nY ~ M + X",
  moderation: "Y ~ X + W + X:W",
  first_stage: "M ~ X + W + X:W\nY ~ M + X",
  second_stage: "M ~ X\nY ~ M + X + W + M:W",
};
const form = byId("build-form");
/** What a role can be: a battery, which becomes a factor, or a single column. */
let choices = [];

function offerChoices() {
  const nameOf = namer();
  const columns = variables();
  const taken = new Set(columns.map(({ name }) => name));
  const scales = batteries().map(({ stem, items }, i) => {
    const name = stem.length > 20 || taken.has(stem) ? `factor${i + 1}` : stem;
    const question = columns.find((column) => column.name === nameOf(items[0]))?.question;
    return {
      name,
      items: items.map(nameOf),
      words: `${stem} (a factor of ${counted(items.length, "item")})${question ? `: ${question}` : ""}`,
    };
  });
  const singles = columns.map(({ name, question }) => ({
    name,
    words: question ? `${name}: ${question}` : name,
  }));
  choices = [...scales, ...singles];
  const options = (some) => some.map((own) => new Option(own.words.slice(0, 90), choices.indexOf(own)));
  const fields = Object.entries(ROLES).map(([role, words]) => {
    const groups = Object.entries({ Scales: scales, "Single columns": singles }).map(([label, some]) =>
      element("optgroup", { label }, ...options(some)),
    );
    const select = element(
      "select",
      { name: role, required: true, ariaLabel: words },
      new Option("Choose", ""),
      ...groups,
    );
    return element("label", {}, words, select);
  });
  byId("build-roles").replaceChildren(...fields);
}

function offerRoles() {
  for (const role of Object.keys(ROLES)) {
    const select = form.elements[role];
    select.closest("label").hidden = select.disabled = !PATTERNS[form.elements.pattern.value].includes(role);
  }
}

function build() {
  const pattern = PATTERNS[form.elements.pattern.value];
  const chosen = (role) => choices[form.elements[role].value];
  const used = pattern
    ? Object.keys(ROLES)
        .filter((role) => pattern.includes(role))
        .map(chosen)
    : choices;
  if (new Set(used).size < used.length) throw new Error("Choose another scale or column for each role.");
  const factors = used
    .filter((own) => own.items)
    .map(({ name, items }) => `${quoted(name)} =~ ${items.map(quoted).join(" + ")}`);
  const text = [...factors, pattern.replace(/[XMWY]/g, (role) => quoted(chosen(role).name))]
    .filter(Boolean)
    .join("\n");
  if (!text)
    throw new Error("No scale was found. Recode its items together, and give them one name with numbers.");
  if (!mayReplace({ ...state.analysis, rivals: [] })) return;
  byId("build-dialog").close();
  replaceRange(0, byId("model").value.length, text);
}

byId("build").onclick = () => {
  offerChoices();
  offerRoles();
  tell("build-problem", choices.length ? null : new Error("Choose a file or an example first."));
  byId("build-dialog").showModal();
};
form.elements.pattern.onchange = offerRoles;
onSubmit(form, "build-problem", build);
