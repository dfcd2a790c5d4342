# The columns that an analysis uses, coded as lavaan would read them.

# Those that options name, under their names after `prepare$rename`.
option_columns <- function(request) {
  filters <- request[["prepare"]][["filters"]]
  unlist(use.names = FALSE, c(
    request[c("group", "weights", "cluster", "strata", "finite_population", "imputation", "auxiliary", "plausible_values")],
    request[["replicate_weights"]][["columns"]],
    if (is.list(request[["instruments"]])) request[["instruments"]],
    names(request[["prepare"]][["split"]]),
    if (is.data.frame(filters)) filters$column else lapply(filters, `[[`, "column")
  ))
}

# Those that the service makes from others.
made_columns <- function(request) {
  split <- request[["prepare"]][["split"]]
  c(names(request[["plausible_values"]]), unlist(Map(paste, names(split), split, sep = "_")))
}

replaced <- function(names, old, new) ifelse(names %in% old, new[match(names, old)], names)

# A plain vector or a factor. SPSS's user-missing values become NA.
plain <- function(column, name) {
  if (inherits(column, "haven_labelled")) column <- haven::zap_labels(column)
  if (NCOL(column) != 1 || is.list(column)) {
    refuse("Column '", name, "' must hold one value in each row.", code = "invalid_data")
  }
  if (is.factor(column)) {
    return(factor(column, levels(column), exclude = NA))
  }
  if (inherits(column, "integer64")) column <- as.character(column)
  if (!is.numeric(column) && !is.logical(column) && !inherits(column, "difftime")) {
    return(enc2utf8(as.character(column)))
  }
  # JSON has no infinity, which would arrive as a missing answer.
  if (any(is.infinite(column))) refuse("Column '", name, "' holds an infinite value.", code = "invalid_data")
  as.double(column)
}

# A labelled column names its groups by its labels, unless the options use its codes.
group_column <- function(column, name, request) {
  by_code <- name %in% option_columns(request["prepare"]) || any(request[["group_order"]] %in% attr(column, "labels"))
  if (!inherits(column, "haven_labelled") || by_code || anyDuplicated(names(attr(column, "labels")))) {
    return(column)
  }
  haven::as_factor(haven::zap_missing(column))
}

# As in lavaan, an ordered factor is ordinal unasked, and an observed predictor never is.
with_ordinal <- function(request, outcomes, predictors) {
  ordered <- request[["ordered"]]
  if (is.logical(ordered)) ordered <- if (flag(ordered, "ordered")) outcomes
  ordinal <- union(setdiff(ordered, predictors), intersect(outcomes, names(Filter(is.ordered, request[["data"]]))))
  c(without(request, "ordered"), if (length(ordinal)) list(ordinal = ordinal))
}

# An ordinal item, an ordered factor and a factor of two levels go by their codes, as in lavaan.
coded_factors <- function(request, variables, predictors) {
  prepare <- request[["prepare"]]
  mentioned <- c(unlist(prepare[c("missing_codes", "filters")]), names(prepare$labels), lapply(prepare$labels, names))
  for (name in intersect(variables, names(Filter(is.factor, request$data)))) {
    column <- request$data[[name]]
    is_ranked <- is.ordered(column) || name %in% request[["ordinal"]]
    if (any(levels(column) %in% unlist(mentioned)) || name %in% names(prepare$reference)) {
      if (is_ranked) refuse("'prepare' cannot recode the ordered factor '", name, "'. Recode it in R.")
    } else if (is_ranked || nlevels(column) == 2) {
      request$data[[name]] <- as.integer(column)
      if (!name %in% request[["ordinal"]]) {
        codes <- paste(levels(column), "=", seq_along(levels(column)), collapse = ", ")
        message("'", name, "' enters as a number: ", codes, ".")
      }
    } else if (name %in% predictors) {
      first <- stats::setNames(list(levels(droplevels(column))[1]), name)
      request$prepare$reference <- c(as.list(request[["prepare"]]$reference), first)
    }
  }
  request
}

# Groups stand as they first appear, as in lavaan.
with_groups <- function(request) {
  group <- request[["group"]]
  seen <- if (!group %in% option_columns(request["prepare"])) unique(request$data[[group]])
  names <- setdiff(trimws(request[["group_order"]] %||% seen), c(NA, ""))
  # The service reads "01" as 1, and TRUE too.
  is_logical <- all(names %in% c("TRUE", "FALSE"))
  values <- utils::type.convert(names, na.strings = character(), as.is = TRUE, tryLogical = is_logical)
  if (length(names)) request$group_order <- if (is.character(values)) names else sprintf("%.15g", as.double(values))
  request
}

# Leaves out the rows that lack one of these predictors.
with_complete <- function(request, predictors) {
  recoded <- any(c("missing_codes", "labels") %in% names(request[["prepare"]]))
  gaps <- setdiff(predictors, if (!recoded) names(Filter(Negate(anyNA), request[["data"]])))
  if (length(gaps)) {
    caution(
      "Any rows that lack ", quoted(gaps), " are left out, as in lavaan. Under ML, missing = \"fiml.x\" keeps them.",
      code = "missing_predictors"
    )
    request$prepare$filters <- c(request[["prepare"]]$filters, lapply(gaps, \(name) list(column = name, op = "present")))
  }
  request
}

with_columns <- function(request, data, check) {
  if (is.matrix(data)) data <- as.data.frame(data)
  if (!is.data.frame(data)) refuse("'data' must be a data frame, or the path of a file.", code = "invalid_data")
  for (name in intersect(c("group", "cluster", "weights"), names(request))) {
    if (!is.character(request[[name]]) || length(request[[name]]) != 1) refuse("'", name, "' must be the name of one column.")
  }
  rename <- unlist(request[["prepare"]][["rename"]])
  known <- replaced(enc2utf8(names(data)), names(rename), rename)
  used <- setdiff(c(check$observed, option_columns(request)), made_columns(request))
  if (length(absent <- setdiff(used, known))) {
    refuse("The data have no column ", quoted(absent), ".", code = "unknown_variable")
  }
  if (length(twice <- intersect(used, known[duplicated(known)]))) {
    refuse("The data have several columns named ", quoted(twice), ".", code = "duplicate_column")
  }
  columns <- stats::setNames(as.list(data)[match(used, known)], used)
  group <- request[["group"]]
  if (!is.null(group)) columns[[group]] <- group_column(columns[[group]], group, request)
  request$data <- Map(plain, columns, used)
  if (is.character(request[["ordered"]])) {
    if (length(absent <- setdiff(request[["ordered"]], c(known, check$observed, "")))) {
      refuse("'ordered' names ", quoted(absent), ", which the data lack.", code = "unknown_variable")
    }
    request$ordered <- intersect(request[["ordered"]], check$observed)
  }
  request
}

# The server reads a file, and keeps one copy however often it is sent.
uploaded <- function(file, options) {
  if (!utils::file_test("-f", file)) refuse("There is no file '", file, "'.", code = "invalid_data")
  query <- lapply(as.list(options), \(value) if (is.logical(value)) tolower(value) else value)
  once <- paste0(tools::md5sum(file), tools::md5sum(bytes = serialize(query, NULL)))
  dataset <- parsed(send("datasets", readBin(file, "raw", file.size(file)), list(`Idempotency-Key` = once), query))
  for (note in dataset$notes) message(note)
  dataset$id
}

with_data <- function(request, data, check, complete_predictors) {
  if (is.character(data) && length(data) == 1) {
    request <- put(without(request, "read"), "dataset_id", uploaded(data, request[["read"]]), "data")
  } else if (!is.null(data)) {
    request <- with_columns(request, data, check)
  } else if (!any(c("moments", "dataset_id") %in% names(request))) {
    refuse("Give 'data', or 'sample.cov' with 'sample.nobs'.")
  }
  predictors <- intersect(covariates(check$parameters, check), check$observed)
  request <- with_ordinal(request, setdiff(check$observed, predictors), predictors)
  if (complete_predictors) request <- with_complete(request, predictors)
  if (is.null(request[["data"]])) {
    return(request)
  }
  request <- coded_factors(request, check$observed, predictors)
  if (!is.null(request[["group"]])) request <- with_groups(request)
  rename <- unlist(request[["prepare"]][["rename"]])
  request$data <- lapply(request$data, \(column) I(as.vector(column)))
  names(request$data) <- replaced(names(request$data), rename, names(rename))
  request
}
