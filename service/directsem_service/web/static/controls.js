// Every option of a request that has a control: its place in the request, its words, and when it applies.
// A control that does not apply is neither shown nor sent.

import * as field from "./fields.js";

const always = () => true;
const ofData = (c) => c.kind !== "simulate";
const ofStudy = (c) => c.kind === "simulate";
const grouped = (c) => ofData(c) && c.has("group");
const ofFit = (c) => c.kind === "fit";
const ofInvariance = (c) => c.kind === "invariance";
const severalGroups = (c) => grouped(c) || (ofStudy(c) && (c.has("groups") || c.namesGroups));
const tied = (c) => severalGroups(c) && !ofInvariance(c);
const drawing = (c) => !ofInvariance(c) && ["", "bootstrap"].includes(c.raw("se"));
const replicated = (c) => ofData(c) && c.has("replicate_weights.columns");
const under =
  (...names) =>
  (c) =>
    c.estimators.some((name) => names.includes(name));

const section = (title, ...rows) =>
  rows.map(([path, label, type, when = always]) => ({ section: title, path, label, type, when }));

// prettier-ignore
export const CONTROLS = [
  ...section("Basics",
    ["name", "Name of this analysis", field.text("For History and the report")],
    ["n", "Sample sizes", field.sizes, ofStudy],
    ["target.parameter", "Or find the size for", field.text("y ~ x, or a label"), ofStudy],
    ["target.power", "Power", field.number("0.8", { min: 0.2, max: 0.99 }), (c) => ofStudy(c) && c.has("target.parameter")],
    ["replications", "Replications", field.count("500"), ofStudy],
    ["standardized", "Values are standardised", field.yesOrNo("Ask if unclear"), ofStudy],
    ["group", "Groups", field.column, ofData],
    ["waves", "Or each construct's factors over time, a line each", field.rowsOfNames("trust1, trust2, trust3"), (c) => ofInvariance(c) && !grouped(c)],
  ),
  ...section("Groups",
    ["group_equal", "Equal across groups", field.ticks(
      ["loadings", "Loadings"], ["intercepts", "Intercepts"], ["thresholds", "Thresholds"], ["regressions", "Regressions"],
      ["residuals", "Error variances"], ["residual_covariances", "Error covariances"], ["means", "Factor means"],
      ["variances", "Factor variances"], ["covariances", "Factor covariances"]), tied],
    ["group_partial", "Free to differ, one to a line", field.lines("x3 ~ 1\nf =~ x2"), (c) => ofInvariance(c) || (tied(c) && c.has("group_equal"))],
    ["group_order", "Order of the groups, one to a line", field.lines("The first is the reference"), grouped],
    ["group_labels", "A single label is", field.choice("Ask if there is one", ["equal", "Equal in all groups"], ["separate", "Separate in each"]), severalGroups],
    ["permutations.draws", "Permutations", field.count("None; 1000 is usual", 20), (c) => ofInvariance(c) && grouped(c)],
  ),
  ...section("Errors and intervals",
    ["se", "Standard errors", field.choice("Default", ["standard", "Standard"], ["robust", "Robust"], ["bootstrap", "Bootstrap"],
      ["jackknife", "Jackknife"], ["replicate", "From replicate weights"], ["none", "None"])],
    ["bootstrap.draws", "Bootstrap draws", field.count("Fill in to bootstrap"), drawing],
    ["bootstrap.interval", "Bootstrap interval", field.choice("Default (percentile)", ["percentile", "Percentile"], ["bca", "BCa"],
      ["basic", "Basic"], ["normal", "Normal"]), drawing],
    ["bootstrap.keep_draws", "Store the draws", field.yesOrNo("Default (no)"), (c) => ofData(c) && drawing(c) && (c.has("se") || c.has("bootstrap.draws"))],
    ["level", "Confidence level", field.number("0.95", { min: 0.5, max: 0.9999 })],
    ["seed", "Seed", field.count("1", 0)],
  ),
  ...section("Further tests",
    ["cutoffs.draws", "Samples for simulated cut-offs", field.count("None; 500 is usual", 100), ofFit],
    ["bollen_stine.draws", "Draws for a Bollen-Stine test", field.count("None; 1000 is usual"), ofFit],
    ["cases", "Look for rows that stand out", field.yesOrNo("Default (yes)"), ofFit],
    ["wald", "Equalities to test jointly, one to a line", field.lines("a == b"), ofFit],
    ["extras", "Also in the JSON download", field.ticks(["covariance", "Covariance matrix of the estimates"], ["modification_indices", "Every modification index"]), ofFit],
  ),
  ...section("Meaning of the model",
    ["model_type", "Model type", field.choice("Default (sem)", ["sem", "sem or cfa"], ["growth", "growth"], ["lavaan", "lavaan: no defaults"]), (c) => !ofInvariance(c)],
    ["scaling", "Scaling of factors", field.choice("Default (first loading 1)", ["marker", "First loading 1"],
      ["variance", "Variance 1 (std.lv)"], ["effects", "Effects coding"])],
    ["orthogonal", "Orthogonal factors", field.yesOrNo("Default (no)")],
    ["parameterization", "Ordinal parameterisation", field.choice("Default (delta)", ["delta", "Delta"], ["theta", "Theta"]), (c) => c.hasOrdinal],
    ["center", "Centre in products", field.yesOrNo("Default (yes, or ask)"), (c) => c.hasProduct],
    ["probe", "Values of moderators", field.namedNumbers("age: 20; 40; 60"), (c) => ofData(c) && c.hasProduct],
  ),
  ...section("Missing answers",
    ["missing", "Missing answers", field.choice("Default (automatic)", ["auto", "Automatic"], ["listwise", "Listwise deletion"],
      ["fiml", "Full-information ML"], ["two_stage", "Two-stage"], ["available", "Available items"]), (c) => ofData(c) || c.has("missing_cells.rate")],
    ["auxiliary", "Auxiliary columns", field.columns(), (c) => ofData(c) && under("", "ml")(c)],
    ["imputation", "Column that numbers imputed data sets", field.column, (c) => ofData(c) && !ofInvariance(c)],
    ["plausible_values", "Plausible values, with * for their number", field.namedColumns("math: PV*MATH"), (c) => ofData(c) && !ofInvariance(c)],
  ),
  ...section("Survey design",
    ["weights", "Sampling weights", field.column, ofData],
    ["cluster", "Clusters", field.column, ofData],
    ["strata", "Strata", field.column, ofData],
    ["finite_population", "Population size of each stratum", field.column, ofData],
    ["replicate_weights.columns", "Replicate weights", field.columns(2), ofData],
    ["replicate_weights.method", "Made by", field.choice("Choose", ["brr", "BRR"], ["fay", "Fay's BRR"], ["jk1", "Jackknife (JK1)"],
      ["jk2", "Paired jackknife (JK2)"], ["jkn", "Stratified jackknife (JKn)"], ["sdr", "Successive differences"], ["bootstrap", "Bootstrap"]), replicated],
    ["replicate_weights.rho", "Fay's coefficient", field.number("0.5 in PISA", { min: 0, max: 1 }), (c) => replicated(c) && c.raw("replicate_weights.method") === "fay"],
    ["replicate_weights.scale", "Multiplier of the sum of squares", field.number("The method's", { min: 0 }), replicated],
    ["replicate_weights.scales", "Multiplier for each replicate", field.numbers("0.5; 0.5; 0.67"), replicated],
    ["replicate_weights.df", "Design degrees of freedom", field.count("From the columns", 1), replicated],
    ["replicate_weights.multipliers", "They multiply the sampling weights", field.yesOrNo("Default (no)"), replicated],
  ),
  ...section("Simulated answers",
    ["model", "Model to fit", field.passage("The population's, freed"), ofStudy],
    ["likert.categories", "Answer categories", field.count("Continuous", 2, 12), ofStudy],
    ["likert.thresholds", "Or cut points, in SDs", field.numbers("-1; 0; 1"), ofStudy],
    ["distribution.skewness", "Skewness", field.number("0", { min: -5, max: 5 }), ofStudy],
    ["distribution.kurtosis", "Excess kurtosis", field.number("Follows the skewness", { min: -1.1, max: 50 }), ofStudy],
    ["missing_cells.rate", "Share of answers missing", field.number("None", { min: 0, max: 0.8 }), ofStudy],
    ["missing_cells.depends_on", "More are missing at high", field.text("A variable"), (c) => ofStudy(c) && c.has("missing_cells.rate")],
    ["groups", "Groups and their relative sizes", field.shares("control: 2\ntreated: 1"), ofStudy],
    ["clusters.size", "Rows in each cluster", field.count("No clusters"), ofStudy],
    ["clusters.icc", "Intraclass correlation", field.number("0.1, say", { min: 0, max: 1 }), (c) => ofStudy(c) && c.has("clusters.size")],
    ["caveats", "Caveats for the report", field.lines("One to a line"), ofStudy],
  ),
  ...section("The estimator's own",
    ["intervals", "Tests of 2SLS and ridge", field.choice("Default (debiased)", ["debiased", "Debiased"], ["plain", "Plain"]), under("2sls", "ridge")],
    ["instruments", "Instruments", field.choice("Default (all)", ["all", "All"], ["overid1", "One more than needed"], ["sums", "Sums of items"]), under("2sls", "ridge")],
    ["variances", "Variances and covariances", field.choice("Default (two-step)", ["two_step", "Two-step"], ["iterated", "Iterated"]), under("2sls", "ridge")],
    ["ridge.penalty", "Ridge penalty", field.number("Cross-validated", { min: 0 }), under("ridge")],
    ["ridge.grid", "Penalties to try", field.numbers("0; 0.1; up to 10"), (c) => under("ridge")(c) && !c.has("ridge.penalty")],
    ["ridge.folds", "Folds", field.count("By sample size"), (c) => under("ridge")(c) && !c.has("ridge.penalty")],
    ["small_sample", "Small-sample correction", field.yesOrNo("Default"), under("croon")],
    ["normal_factors", "Assume normal factors", field.yesOrNo("Default"), (c) => c.hasProduct && under("croon", "mom")(c)],
  ),
];

export const controlAt = (path) => CONTROLS.find((control) => control.path === path);
