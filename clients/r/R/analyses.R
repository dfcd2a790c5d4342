# The functions that start a job.

sem <- function(model, data = NULL, ...) fitted_model(model, data, list(...))

cfa <- sem

growth <- function(model, data = NULL, ...) fitted_model(model, data, list(..., model_type = "growth"))

# The request, what the service says of its model, and what lavaan would show: intercepts, and an unscaled test.
drafted <- function(model, data, given) {
  fields <- named_arguments(given)
  request <- translated(without(fields, c("meanstructure", "fixed_x")), is.null(fields[["sample_cov"]]))
  request$model <- model_text(model)
  check <- explained(request$model, request)
  estimator <- lavaan_estimator(fields[["estimator"]])
  as_lavaan <- !is.null(estimator)
  fixed_x <- flag(fields[["fixed_x"]] %||% TRUE, "fixed.x")
  # As in lavaan, a design makes ML's errors robust unasked.
  if (as_lavaan && is.null(fields[["se"]]) && has_design(request, check)) {
    request$se <- if (is.null(request[["replicate_weights"]])) "robust" else "replicate"
  }
  partial <- isTRUE(tolower(fields[["missing"]]) %in% c("fiml", "ml", "direct", "pairwise"))
  request <- request |>
    with_data(data, check, complete_predictors = as_lavaan && fixed_x && partial) |>
    uncentred(check) |>
    with_means(check, fields[["meanstructure"]])
  means <- !as_lavaan || isTRUE(fields[["meanstructure"]]) || implies_means(request, check)
  plain_test <- identical(estimator, "ML") && !has_design(request, check)
  list(request = request, check = check, fixed_x = fixed_x, means = means, plain_test = plain_test)
}

fitted_model <- function(model, data, given) {
  draft <- naming_as_typed(names(given), drafted(model, data, given))
  request <- draft$request
  if (!is.null(request[["group"]])) request$group_labels <- request[["group_labels"]] %||% "equal"
  fit <- naming_as_typed(names(given), result_of(shaped(request), "directsem_fit", reading = without(draft, "request")))
  if (!draft$fixed_x && length(covariates(fit$parameters, draft$check))) {
    caution(
      "Despite fixed.x = FALSE, the log-likelihood, AIC, BIC and their count of parameters leave out the observed predictors.",
      code = "fixed_x"
    )
  }
  if (is.null(request[["estimator"]])) {
    message("Estimated by '", fit$estimator, "'. For lavaan's numbers, give estimator = \"ML\", \"MLR\" or \"WLSMV\".")
  }
  fit
}

invariance <- function(model, data, ...) {
  naming_as_typed(...names(), {
    request <- drafted(model, data, list(...))$request
    if (is.character(request[["waves"]])) request$waves <- list(request[["waves"]])
    result_of(shaped(c(request, kind = "invariance")), "directsem_invariance")
  })
}

powerAnalysis <- function(population, ...) {
  naming_as_typed(...names(), {
    fields <- named_arguments(list(...))
    request <- c(translated(fields, has_gaps = !is.null(fields[["missing_cells"]])), kind = "simulate")
    names(request) <- replaced(names(request), "ordered", "ordinal")
    if (!is.null(request[["model"]])) request$model <- model_text(request[["model"]])
    study <- function(request) result_of(shaped(request), "directsem_study")
    if (inherits(population, "directsem_fit")) {
      with_job(population, \(id) study(c(request, population_job_id = id)))
    } else {
      request$population <- model_text(population, "population")
      study(uncentred(request, explained(request[["model"]] %||% request$population, request)))
    }
  })
}

report <- function(object, file) {
  if (!inherits(object, "directsem")) refuse("'object' must be a result of DirectSEM.")
  formats <- c(docx = "report.docx", html = "report.html", xlsx = "tables.xlsx")
  name <- one_of(tools::file_ext(file), formats, "a file with the extension")
  writeBin(httr2::resp_body_raw(exported(object, name)), file)
  invisible(file)
}
