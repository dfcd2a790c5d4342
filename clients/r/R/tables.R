# A fit's estimates, in lavaan's columns.

INTERVALS <- c(perc = "percentile", basic = "basic", bca = "bca")

as_table <- function(frame) structure(frame, class = c("directsem_table", "data.frame"))

print.directsem_table <- function(x, ..., nd = 3) {
  print(replace(as.data.frame(x), TRUE, lapply(x, \(column) if (is.double(column)) round(column, nd) else column)), ...)
  invisible(x)
}

# lhs, op and rhs; then the level, the group's number and the label, where there are any.
row_names <- function(rows, object) {
  names <- rows[c("lhs", "op", "rhs")]
  if (!all(is.na(rows[["level"]]))) names$level <- replace(rows[["level"]], is.na(rows[["level"]]), 0L)
  if (!is.null(object[["groups"]])) names$group <- match(rows$group, names(object[["groups"]]$n), nomatch = 0L)
  if (!all(is.na(rows[["label"]]))) names$label <- replace(rows$label, is.na(rows$label), "")
  names
}

# Under lavaan's estimators, intercepts are listed only where lavaan has them.
is_listed <- function(object) origin(object)$reading$means | object$parameters$op != "~1"

# Other intervals than the fit's own take another run.
parameter_rows <- function(object, options) {
  changes <- list()
  if (!identical(options$level, object$options$level)) changes$level <- options$level
  if (!is.null(options[["boot_ci_type"]])) {
    interval <- one_of(options[["boot_ci_type"]], INTERVALS, "boot.ci.type")
    if (is.null(object[["bootstrap"]])) refuse("'boot.ci.type' needs a fit with se = \"bootstrap\".")
    if (interval != object[["bootstrap"]]$interval) changes$bootstrap <- list(interval = interval)
  }
  rows <- if (length(changes)) do.call(rerun, c(list(object), changes))$result$parameters else object$parameters
  rows[is_listed(object), ]
}

# `numbers` has the estimate, se, z, pvalue and the interval's ends. The options choose among them.
laid_out <- function(rows, numbers, object, options) {
  se <- flag(options$se, "se")
  z <- se && flag(options$zstat, "zstat")
  ci <- se && flag(options$ci, "ci")
  shown <- numbers[c(TRUE, se, z, z && flag(options$pvalue, "pvalue"), ci, ci)]
  as_table(data.frame(row_names(rows, object), lapply(shown, as.double), row.names = NULL))
}

table_options <- function(object, given, ...) {
  taken(given, se = TRUE, zstat = TRUE, pvalue = TRUE, ci = TRUE, level = object$options$level, boot_ci_type = NULL, ...)
}

note_products <- function(object) {
  if (length(origin(object)$reading$check$products)) {
    message("A product is standardised by its variables' standard deviations, not by its own as in lavaan.")
  }
}

estimates_table <- function(object, ...) {
  options <- table_options(object, list(...), standardized = FALSE, rsquare = FALSE)
  rows <- parameter_rows(object, options)
  if (flag(options$rsquare, "rsquare") && NROW(r2 <- object$r2)) {
    added <- data.frame(lhs = r2$name, op = "r2", rhs = r2$name, est = r2$value, r2[names(r2) %in% c("group", "level")])
    added[setdiff(names(rows), names(added))] <- NA
    rows <- rbind(rows, added)
  }
  numbers <- with(rows, list(est = est, se = se, z = z, pvalue = p, ci.lower = ci_lower, ci.upper = ci_upper))
  table <- laid_out(rows, numbers, object, options)
  if (flag(options$standardized, "standardized")) {
    note_products(object)
    table$std.all <- as.double(rows$std)
  }
  if (!all(is.na(rows$est_debiased))) table$est.debiased <- rows$est_debiased
  table
}

standardized_table <- function(object, type = "std.all", ...) {
  one_of(type, c(std.all = TRUE), "type")
  options <- table_options(object, list(...))
  note_products(object)
  rows <- parameter_rows(object, options)
  numbers <- with(rows, list(
    est.std = std, se = std_se, z = ifelse(is.na(std_p), NA, std / std_se), pvalue = std_p,
    ci.lower = std_ci_lower, ci.upper = std_ci_upper
  ))
  laid_out(rows, numbers, object, options)
}

indices_table <- function(object, ...) {
  options <- taken(list(...), sort = FALSE, sort_ = FALSE, minimum_value = 0, maximum_number = Inf, op = NULL)
  rows <- extra(object, "modification_indices")
  if (!NROW(rows)) refuse("This model has no modification indices, as nothing can be added to it.", code = "no_result")
  table <- data.frame(row_names(rows, object), mi = rows$unadjusted, epc = rows$change)
  if (!is.null(object$fit$scaling_factor)) table$mi.scaled <- rows$statistic
  table <- table[table$mi >= options$minimum_value & table$op %in% (options[["op"]] %||% table$op), ]
  if (flag(options$sort, "sort") || flag(options$sort_, "sort.") || is.finite(options$maximum_number)) {
    table <- table[order(-table$mi), ]
  }
  as_table(utils::head(table, options$maximum_number))
}

tidy.directsem_fit <- function(x, conf.int = FALSE, conf.level = x$options$level, ...) {
  table <- as.data.frame(estimates_table(x, ci = conf.int, level = conf.level, standardized = TRUE, ...))
  broom <- c(
    est = "estimate", se = "std.error", z = "statistic", pvalue = "p.value", ci.lower = "conf.low", ci.upper = "conf.high"
  )
  names(table) <- replaced(names(table), names(broom), broom)
  as_tibble(cbind(term = trimws(paste(table$lhs, table$op, table$rhs)), without(table, c("lhs", "rhs"))))
}

as_tibble <- function(frame) structure(frame, row.names = seq_len(nrow(frame)), class = c("tbl_df", "tbl", "data.frame"))
