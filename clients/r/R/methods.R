# R's own generics.

summary.directsem <- function(object, ...) {
  parts <- taken(list(...), fit_measures = TRUE, standardized = TRUE, ci = TRUE, rsquare = TRUE, estimates = TRUE)
  if (length(hidden <- names(Filter(Negate(isTRUE), parts)))) {
    refuse("The summary always shows ", quoted(chartr("_", ".", hidden)), ". Leave that argument out.")
  }
  if (isTRUE(origin(object)$reading$plain_test) && !is.null(object$fit$unadjusted)) {
    message("This summary leads with the scaled test and indices. fitMeasures() also has ML's plain ones.")
  }
  structure(httr2::resp_body_string(exported(object, "summary.txt")), class = "directsem_summary")
}

print.directsem_summary <- function(x, ...) {
  writeLines(unclass(x))
  invisible(x)
}

print.directsem <- function(x, ...) {
  print(summary(x))
  invisible(x)
}

print.directsem_fit <- function(x, ...) {
  test <- x$fit$chi_square
  writeLines(c(
    sprintf("DirectSEM fit by '%s' to %.0f rows, with %d warning(s).", x$estimator, x[["n"]], NROW(x$warnings)),
    sprintf("Chi-square %.3f on %g degrees of freedom, p = %.3g.", test$statistic, test$df, test[["p"]]),
    "summary() shows the rest."
  ))
  invisible(x)
}

# The rows of the parameters that lavaan counts as free, under its names for them.
free_rows <- function(object) {
  rows <- object$parameters
  reading <- origin(object)$reading
  given <- if (reading$fixed_x) covariates(rows, reading$check)
  parts <- row_names(rows, object)
  names <- paste0(rows$lhs, rows$op, rows$rhs)
  suffix <- function(letter, number) if (length(number)) ifelse(number > 1, paste0(letter, number), "")
  names <- paste0(names, suffix(".g", parts[["group"]]), suffix(".l", parts[["level"]]))
  names <- ifelse(is.na(rows$label), names, rows$label)
  which(stats::setNames(rows$free & is_listed(object) & !rows$lhs %in% given, names))
}

coef.directsem_fit <- function(object, ...) {
  taken(list(...))
  free <- free_rows(object)
  stats::setNames(object$parameters$est[free], names(free))
}

vcov.directsem_fit <- function(object, ...) {
  taken(list(...))
  if (object$options[["se"]] == "none") refuse("A fit with se = \"none\" has no covariance matrix.")
  free <- free_rows(object)
  structure(extra(object, "covariance")[free, free, drop = FALSE], dimnames = list(names(free), names(free)))
}

confint.directsem_fit <- function(object, parm, level = object$options$level, ...) {
  rows <- parameter_rows(object, taken(list(...), level = level, boot_ci_type = NULL))
  defined <- which(stats::setNames(object$parameters$op == ":=", object$parameters$lhs))
  wanted <- c(free_rows(object), defined)
  ends <- as.matrix(rows[match(wanted, which(is_listed(object))), c("ci_lower", "ci_upper")])
  dimnames(ends) <- list(names(wanted), paste(format(50 + c(-50, 50) * level, trim = TRUE), "%"))
  if (missing(parm)) {
    return(ends)
  }
  if (is.character(parm) && length(unknown <- setdiff(parm, names(wanted)))) {
    refuse("'parm' names ", quoted(unknown), ", which is not among the parameters.")
  }
  ends[parm, , drop = FALSE]
}

nobs.directsem_fit <- function(object, ...) object[["n"]]

logLik.directsem_fit <- function(object, ...) {
  if (is.null(object$fit$log_likelihood)) refuse("This fit has no likelihood.", code = "no_result")
  structure(object$fit$log_likelihood, df = object$fit$parameters, nobs = object[["n"]], class = "logLik")
}

predict.directsem_fit <- function(object, newdata = NULL, ...) {
  one_of(taken(c(list(...), if (!is.null(newdata)) list(newdata = newdata)), type = "lv")$type, c(lv = TRUE), "type")
  text <- sub("^\ufeff", "", httr2::resp_body_string(exported(object, "scores.csv"), "UTF-8"))
  as.matrix(utils::read.csv(text = text, check.names = FALSE, encoding = "UTF-8")[-1])
}

plot.directsem_fit <- function(x, standardized = TRUE, group = NULL, ...) {
  taken(list(...))
  query <- list(values = if (flag(standardized, "standardized")) "std" else "est", group = group)
  picture <- rsvg::rsvg_nativeraster(httr2::resp_body_raw(exported(x, "diagram.svg", query)), width = 2400)
  grid::grid.newpage()
  grid::grid.raster(picture)
  invisible(x)
}

inspected <- function(object, what, ...) {
  taken(list(...))
  r2 <- function() {
    values <- stats::setNames(object$r2$value, object$r2$name)
    if (is.null(object[["groups"]])) values else split(values, factor(object$r2$group, names(object[["groups"]]$n)))
  }
  one_of(what, name = "what", list(
    r2 = r2, rsquare = r2, fit = \() measures_vector(object), ntotal = \() object[["n"]],
    nobs = \() unname(unlist(object[["groups"]]$n %||% object[["n"]])),
    group.label = \() as.character(names(object[["groups"]]$n)),
    converged = \() object$fit$convergence$converged %||% NA
  ))()
}
