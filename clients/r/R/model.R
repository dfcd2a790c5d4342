# What the service says of a model without data, and the options that depend on it.

model_text <- function(model, name = "model") {
  if (!is.character(model) || !length(model) || anyNA(model)) refuse("'", name, "' must be text in lavaan's syntax.")
  enc2utf8(paste(model, collapse = "\n"))
}

explained <- function(model, fields) {
  parsed(send(c("models", "check"), c(list(model = model), fields[names(fields) %in% MODEL_OPTIONS])))
}

# The observed predictors of which the model says nothing else: lavaan's `ov.x`.
covariates <- function(rows, check) {
  stated <- check$parameters[!check$parameters$default & check$parameters$op != "~", ]
  setdiff(rows$rhs[rows$op == "~"], c(rows$lhs[rows$op == "~"], stated$lhs, stated$rhs, check$latent))
}

# Whether lavaan would give the model a mean structure unasked.
implies_means <- function(request, check) {
  any(check$parameters$op == "~1" & !check$parameters$default) ||
    any(c("group", "cluster", "ordinal") %in% names(request)) ||
    identical(request[["model_type"]], "growth") ||
    identical(request[["missing"]], "fiml") ||
    !is.null(request[["moments"]]$means)
}

# Intercepts are always estimated. Naming one makes them count in AIC, BIC and SRMR, as lavaan's option does.
with_means <- function(request, check, wanted) {
  if (is.null(wanted) || flag(wanted, "meanstructure") == implies_means(request, check)) {
    return(request)
  }
  if (!wanted) refuse("This model needs its means, so meanstructure = FALSE cannot be honoured.")
  if (!is.null(request[["moments"]])) refuse("'meanstructure' needs 'sample.mean'.")
  rows <- check$parameters
  name <- intersect(rows$lhs[rows$op == "~1" & rows$free], setdiff(check$observed, covariates(rows, check)))[1]
  request$model <- paste0(request[["model"]], "\n`", gsub("`", "``", name, fixed = TRUE), "` ~ 1")
  request
}

# The clusters of a two-level model are part of the model, not of a design.
has_design <- function(request, check) {
  any(c("weights", "strata", "replicate_weights", if (!any(check$parameters$level %in% 2)) "cluster") %in% names(request))
}

# lavaan multiplies variables as they are.
uncentred <- function(request, check) {
  if (length(check$products)) request$center <- request[["center"]] %||% FALSE
  request
}
