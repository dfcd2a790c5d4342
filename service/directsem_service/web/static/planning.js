// Planning a sample size without data: from a few choices to a study.

import { read } from "./api.js";
import { byId, go } from "./dom.js";
import { onSubmit, tell } from "./messages.js";

const form = byId("guide-form");
const fields = form.elements;

/** Each kind's factors and paths, the effect that is tested, and the words for its one or two other values. */
const DESIGNS = {
  path: {
    title: "a path",
    factors: "XY",
    words: ["Standardised path from X to Y"],
    population: (effect) => `Y ~ ${effect}*X`,
    model: "Y ~ X",
    parameter: "Y ~ X",
  },
  mediation: {
    title: "an indirect effect",
    factors: "XMY",
    words: ["Standardised path from X to M", "Path from M to Y", "Direct path from X to Y"],
    population: (a, b, direct) => `M ~ ${a}*X\nY ~ ${b}*M + ${direct}*X`,
    model: "M ~ a*X\nY ~ b*M + X\nindirect := a*b",
    parameter: "indirect",
  },
  moderation: {
    title: "an interaction",
    factors: "XWY",
    words: ["Standardised interaction of X and W", "Paths from X and from W to Y", "Correlation of X and W"],
    population: (product, main, r) => `Y ~ ${main}*X + ${main}*W + ${product}*X:W\nX ~~ ${r}*W`,
    model: "Y ~ X + W + X:W",
    parameter: "Y ~ X:W",
  },
};
const EFFECTS = ["effect", "second", "third"];

/** Of k parallel items whose sum has this reliability: the root of ω / (k − (k − 1) ω), by Spearman and Brown. */
const loadingFor = (reliability, k) =>
  Number(Math.sqrt(reliability / (k - (k - 1) * reliability)).toFixed(4));

function study() {
  const design = DESIGNS[fields.design.value];
  const count = fields.items.valueAsNumber;
  const measured = (value) =>
    [...design.factors].map((factor) => {
      const items = Array.from({ length: count }, (_, i) => `${value}${factor.toLowerCase()}${i + 1}`);
      return `${factor} =~ ${items.join(" + ")}`;
    });
  const paths = design.population(...EFFECTS.map((name) => fields[name].valueAsNumber));
  return {
    kind: "simulate",
    name: `Sample size for ${design.title}`,
    population: [...measured(`${loadingFor(fields.reliability.valueAsNumber, count)}*`), paths].join("\n"),
    model: [...measured(""), design.model].join("\n"),
    standardized: true,
    target: { parameter: design.parameter, power: fields.power.valueAsNumber },
    replications: fields.replications.valueAsNumber,
  };
}

function offerEffects() {
  const { words } = DESIGNS[fields.design.value];
  EFFECTS.forEach((name, i) => {
    const label = fields[name].closest("label");
    label.hidden = fields[name].disabled = !words[i];
    label.firstElementChild.textContent = words[i] ?? "";
  });
}

byId("guide").onclick = () => {
  offerEffects();
  tell("guide-problem", null);
  byId("guide-dialog").showModal();
};
fields.design.onchange = offerEffects;
onSubmit(form, "guide-problem", async () => {
  const { id } = await read("jobs", { json: study() }).catch((error) => {
    if (error.code === "invalid_population")
      error.message = "Together these paths explain more than all the variance. Make them smaller.";
    throw error;
  });
  byId("guide-dialog").close();
  go(`?job=${id}`);
});
