# From lavaan's arguments to the fields of a request. Any other argument goes to the service under its own name.

LAVAAN_ESTIMATORS <- list(
  ML = list(estimator = "ml", se = "standard"),
  MLR = list(estimator = "ml", se = "robust"),
  WLSMV = list(estimator = "dwls", se = "robust")
)
OWN_ESTIMATORS <- c("croon", "mom", "2sls", "ridge", "lms")
RESAMPLED <- c(bootstrap = "bootstrap", boot = "bootstrap", jackknife = "jackknife", replicate = "replicate", none = "none")
LAVAAN_ERRORS <- list(
  ML = c(standard = "standard", robust.huber.white = "robust"),
  MLR = c(robust.huber.white = "robust"),
  WLSMV = c(robust.sem = "robust", robust = "robust")
)
MISSING <- c(
  listwise = "listwise", fiml = "fiml", ml = "fiml", direct = "fiml", fiml.x = "fiml", ml.x = "fiml",
  pairwise = "available", available = "available", two_stage = "two_stage", auto = "auto"
)
RENAMED <- c(sampling_weights = "weights", group_label = "group_order", iseed = "seed", ordinal = "ordered")
MODEL_OPTIONS <- c("model_type", "scaling", "orthogonal")
# Fields that are lists even with one member, or that hold such lists by name.
ARRAYS <- c(
  "ordinal", "auxiliary", "group_equal", "group_partial", "group_order", "wald", "extras", "n", "estimators",
  "probe", "plausible_values", "caveats", "ridge$grid", "likert$thresholds",
  paste0("prepare$", c("missing_codes", "real_values", "reverse", "split"))
)

without <- function(fields, names) fields[!names(fields) %in% names]

# Sets a field that the argument `by` stands for.
put <- function(fields, name, value, by) {
  if (!is.null(fields[[name]])) refuse("Give only one of '", by, "' and '", name, "'.")
  fields[[name]] <- value
  fields
}

# The name of lavaan's estimator, if `estimator` is one. As in lavaan, "ml" is "ML".
lavaan_estimator <- function(estimator) {
  if (is.null(estimator)) {
    return(NULL)
  }
  known <- c(names(LAVAAN_ESTIMATORS), OWN_ESTIMATORS)
  name <- one_of(estimator, stats::setNames(known, known), "estimator")
  if (name %in% names(LAVAAN_ESTIMATORS)) name
}

# With one of lavaan's estimators, lavaan's defaults hold too.
estimation <- function(fields, has_gaps) {
  name <- lavaan_estimator(fields[["estimator"]])
  if (!is.null(fields[["missing"]])) fields$missing <- one_of(fields[["missing"]], MISSING, "missing")
  if (is.null(name)) {
    if (!is.null(fields[["estimator"]])) fields$estimator <- tolower(fields[["estimator"]])
    if (identical(fields[["se"]], "boot")) fields$se <- "bootstrap"
    return(fields)
  }
  meaning <- LAVAAN_ESTIMATORS[[name]]
  if (!is.null(fields[["se"]])) meaning$se <- one_of(fields[["se"]], c(LAVAAN_ERRORS[[name]], RESAMPLED), "se")
  if (has_gaps) meaning$missing <- fields[["missing"]] %||% "listwise"
  fields[names(meaning)] <- meaning
  fields
}

resampling <- function(fields, as_lavaan) {
  draws <- if (is.numeric(fields[["bootstrap"]])) list(draws = fields[["bootstrap"]])
  if (!is.null(draws)) fields$bootstrap <- draws
  if (!is.null(fields[["test"]])) {
    one_of(fields[["test"]], c(bollen.stine = TRUE, bootstrap = TRUE), "test")
    fields <- put(without(fields, "test"), "bollen_stine", draws %||% list(), "test")
    if (!identical(fields[["se"]], "bootstrap")) fields$bootstrap <- NULL
  }
  if (as_lavaan && !is.null(fields[["bootstrap"]]) && fields[["se"]] != "bootstrap") {
    refuse("'bootstrap' has no effect without se = \"bootstrap\".")
  }
  fields
}

factor_scaling <- function(fields) {
  if (flag(fields[["std_lv"]], "std.lv")) fields <- put(fields, "scaling", "variance", "std.lv")
  if (flag(fields[["effect_coding"]], "effect.coding")) fields <- put(fields, "scaling", "effects", "effect.coding")
  without(fields, c("std_lv", "effect_coding"))
}

group_ties <- function(fields) {
  for (name in intersect(c("group_equal", "group_partial"), names(fields))) {
    fields[[name]] <- if (any(nzchar(fields[[name]]))) setdiff(fields[[name]], "")
  }
  if (!is.null(fields[["group_equal"]])) fields$group_equal <- underscored(sub("^lv[._]", "", fields[["group_equal"]]))
  fields
}

sample_moments <- function(fields) {
  given <- c("sample_cov", "sample_mean", "sample_nobs")
  if (!any(given %in% names(fields))) {
    return(fields)
  }
  covariance <- fields[["sample_cov"]]
  names <- rownames(covariance) %||% colnames(covariance)
  if (!is.matrix(covariance) || is.null(names)) {
    refuse("'sample.cov' must be one matrix with the variables' names. For groups, give 'data'.")
  }
  if (is.null(fields[["sample_nobs"]])) refuse("'sample.cov' needs 'sample.nobs'.")
  means <- fields[["sample_mean"]]
  if (!is.null(names(means))) {
    if (!setequal(names(means), names)) refuse("'sample.mean' must name the variables of 'sample.cov'.")
    means <- means[names]
  }
  moments <- list(names = I(names), covariance = unname(covariance), n = fields[["sample_nobs"]])
  if (!is.null(means)) moments$means <- I(as.vector(means))
  put(without(fields, given), "moments", moments, "sample.cov")
}

# `has_gaps` says whether the data can have missing cells.
translated <- function(fields, has_gaps) {
  if (!is.null(fields[["kind"]])) refuse("'kind' follows from the function that you call. Leave it out.")
  for (name in intersect(names(RENAMED), names(fields))) {
    fields <- put(without(fields, name), RENAMED[[name]], fields[[name]], name)
  }
  as_lavaan <- !is.null(lavaan_estimator(fields[["estimator"]]))
  fields |> estimation(has_gaps) |> resampling(as_lavaan) |> factor_scaling() |> group_ties() |> sample_moments()
}

# R has no scalars, so JSON needs to be told which vectors are lists. A named vector is an object.
shaped <- function(value, path = NULL, is_array = FALSE) {
  if (inherits(value, "AsIs") || is.matrix(value) || is.data.frame(value)) {
    return(value)
  }
  is_array <- is_array || isTRUE(path %in% ARRAYS)
  if (is.list(value) && !length(value) && !is_array) {
    return(stats::setNames(list(), character()))
  }
  if (!is.null(names(value))) {
    paths <- if (is.null(path)) names(value) else paste(path, names(value), sep = "$")
    return(Map(shaped, as.list(value), paths, is_array || identical(path, "instruments")))
  }
  if (is.list(value)) lapply(value, shaped, path = "") else if (is_array) I(value) else value
}

# The service names a field as it received it.
naming_as_typed <- function(typed, code) {
  withCallingHandlers(code, directsem_error = function(error) {
    text <- conditionMessage(error)
    sent <- underscored(typed)
    sent <- ifelse(sent %in% names(RENAMED), RENAMED[sent], sent)
    for (i in seq_along(typed)) text <- gsub(quoted(sent[i]), quoted(typed[i]), text, fixed = TRUE)
    refuse(text, code = error$code)
  })
}
