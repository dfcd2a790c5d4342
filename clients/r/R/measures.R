# How well a model fits, and whether it fits worse than another.

TEST <- c(chisq = "statistic", df = "df", pvalue = "p")
INDICES <- c(cfi = "cfi", tli = "tli", rmsea = "rmsea", rmsea.ci.lower = "rmsea_lower", rmsea.ci.upper = "rmsea_upper")
# What may differ between fits that are compared: each model's own options, and those that no test depends on.
OWN_OPTIONS <- c(MODEL_OPTIONS, "parameterization", "center", "group_equal", "group_partial")
UNTESTED <- c(
  "se", "bootstrap", "level", "seed", "wald", "cutoffs", "bollen_stine", "cases", "probe", "extras", "name", "webhook"
)

# By lavaan's names. One that this fit lacks is NULL.
measures <- function(object) {
  fit <- object$fit
  part <- function(name, fields, suffix = "", prefix = "") {
    stats::setNames(lapply(fields, \(field) fit[[name]][[field]]), paste0(prefix, names(fields), suffix))
  }
  tests <- if (is.null(fit$unadjusted)) {
    c(part("chi_square", TEST), part("baseline", TEST, prefix = "baseline."))
  } else {
    c(part("unadjusted", TEST), part("chi_square", TEST, ".scaled"), part("baseline", TEST, ".scaled", "baseline."))
  }
  tests["chisq.scaling.factor"] <- list(fit$scaling_factor)
  # DWLS's statistic is no chi-square until it is scaled, and lavaan's factor is that of the shifted test.
  if (identical(fit$estimator, "dwls")) tests[c("pvalue", "chisq.scaling.factor")] <- list(NULL)
  c(
    list(npar = fit$parameters), tests,
    part("plain", INDICES), part("scaled", INDICES, ".scaled"), part("robust", INDICES, ".robust"),
    list(srmr = fit$srmr, logl = fit$log_likelihood, aic = fit$aic, bic = fit$bic, ntotal = object[["n"]])
  )
}

or_na <- function(values) vapply(values, \(value) as.double(value %||% NA), 0)

measures_vector <- function(object, fit.measures = "all", ...) {
  wanted <- tolower(taken(list(...), fit_measures = fit.measures)$fit_measures)
  found <- measures(object)
  if (identical(wanted, "all")) wanted <- names(Filter(Negate(is.null), found))
  if (length(unknown <- setdiff(wanted, names(found)))) {
    refuse("'fit.measures' names ", quoted(unknown), ", which DirectSEM does not give for this fit.")
  }
  if (object$fit$scope == "measurement") message("With products of factors, these judge only the measurement model.")
  if (!is.null(object$fit$note)) message(object$fit$note)
  structure(or_na(found[wanted]), class = c("directsem_measures", "numeric"))
}

print.directsem_measures <- function(x, ..., nd = 3) {
  print(noquote(formatC(unclass(x), format = "f", digits = nd)), right = TRUE)
  invisible(x)
}

glance.directsem_fit <- function(x, ...) {
  taken(list(...))
  found <- as.list(or_na(measures(x)))
  as_tibble(data.frame(
    AIC = found$aic, BIC = found$bic, found[c("cfi", "chisq", "npar", "rmsea")], rmsea.conf.high = found$rmsea.ci.upper,
    found[c("srmr", "tli")], converged = x$fit$convergence$converged %||% NA, estimator = x$estimator,
    ngroups = max(length(x[["groups"]]$n), 1L), missing_method = x$rows$method, nobs = x[["n"]],
    norig = x$rows$received, nexcluded = x$rows$received - x[["n"]]
  ))
}

# One request for the fits' models, on the columns of all.
comparison <- function(fits) {
  requests <- lapply(fits, \(fit) origin(fit)$request)
  shared <- lapply(fits, function(fit) {
    request <- origin(fit)$request
    se <- if (origin(fit)$reading$plain_test) "standard" else intersect(request[["se"]], c("standard", "robust"))
    c(without(request, c(OWN_OPTIONS, UNTESTED, "model", "data", "ordinal")), if (length(se)) list(se = se))
  })
  differ <- function(lists, names) Filter(\(name) length(unique(lapply(lists, `[[`, name))) > 1, names)
  if (length(other <- differ(shared, unique(unlist(lapply(shared, names)))))) {
    refuse("The fits differ in ", quoted(other), ", so they cannot be compared.")
  }
  columns <- do.call(c, unname(lapply(requests, `[[`, "data")))
  if (length(unique(lengths(columns))) > 1 || !identical(columns, columns[names(columns)])) {
    refuse("The fits are of different data, so they cannot be compared.")
  }
  ordinal <- unique(unlist(lapply(requests, `[[`, "ordinal")))
  for (from in lapply(fits, origin)) {
    if (!setequal(intersect(ordinal, from$reading$check$observed), from$request[["ordinal"]])) {
      refuse("The fits differ in 'ordered', so they cannot be compared.")
    }
  }
  c(
    shared[[1]],
    list(kind = "compare", models = lapply(requests, `[[`, "model")),
    list(model_options = lapply(requests, \(request) request[names(request) %in% OWN_OPTIONS])),
    if (length(columns)) list(data = columns[unique(names(columns))]),
    if (length(ordinal)) list(ordinal = I(ordinal))
  )
}

anova.directsem_fit <- function(object, ...) {
  fits <- list(object, ...)
  is_fit <- vapply(fits, inherits, NA, "directsem_fit")
  taken(fits[!is_fit])
  if (length(fits) < 2) refuse("Give two or more fits to compare. For one, use fitMeasures().")
  typed <- vapply(as.list(substitute(list(object, ...)))[-1], \(code) if (is.name(code)) deparse(code) else "", "")
  names(fits) <- make.unique(ifelse(nzchar(typed), typed, paste("Model", seq_along(fits))))
  job <- run_job(comparison(fits))
  notices <- job$result$warnings
  # Each fit has given its own warnings already.
  about_pairs <- c("common_rows", "different_variables", "equivalent_models")
  job$result$warnings <- if (NROW(notices)) notices[notices$code %in% about_pairs, ]
  relay(job)
  steps <- job$result$steps
  part <- function(test, name) if (is.data.frame(test)) test[[name]] else rep(NA, nrow(steps))
  unadjusted <- part(steps$fit$unadjusted, "statistic")
  table <- data.frame(
    Df = steps$fit$chi_square$df, AIC = steps$fit$aic, BIC = steps$fit$bic,
    Chisq = ifelse(is.na(unadjusted), steps$fit$chi_square$statistic, unadjusted),
    `Chisq diff` = part(steps$difference, "statistic"), `Df diff` = part(steps$difference, "df"),
    `Pr(>Chisq)` = part(steps$difference, "p"),
    row.names = steps$name, check.names = FALSE
  )
  table[] <- lapply(table, as.double)
  tested <- !is.na(steps$against)
  heading <- c(
    if (all(is.na(unadjusted))) "Chi-squared difference test" else "Scaled chi-squared difference test (Chisq is unscaled)",
    sprintf("'%s' is tested against '%s'.", steps$name[tested], steps$against[tested]),
    stats::na.omit(part(steps$difference, "note")), ""
  )
  structure(table, heading = heading, class = c("anova", "data.frame"))
}
