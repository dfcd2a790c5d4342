# Messages hold users' text, so they are pasted and never used as templates.

refuse <- function(..., code = "invalid_option") {
  stop(errorCondition(paste0(...), code = code, class = c(paste0("directsem_", code), "directsem_error")))
}

caution <- function(..., code) {
  warning(warningCondition(paste0(...), code = code, class = c(paste0("directsem_", code), "directsem_warning")))
}

quoted <- function(names) paste0("'", names, "'", collapse = ", ")

relay <- function(job) {
  for (note in job$notes) message(note)
  notices <- job$result$warnings
  for (i in seq_len(NROW(notices))) {
    text <- paste(notices$message[i], notices$next_step[i])
    switch(notices$severity[i],
      info = message(text),
      untrustworthy = caution("Do not trust the result: ", text, code = notices$code[i]),
      caution(text, code = notices$code[i])
    )
  }
}

# lavaan takes both std.lv and std_lv.
underscored <- function(names) gsub(".", "_", names, fixed = TRUE)

named_arguments <- function(given) {
  if (length(given) && (is.null(names(given)) || !all(nzchar(names(given))))) {
    refuse("Give each further argument by its name.")
  }
  names(given) <- underscored(names(given))
  if (anyDuplicated(names(given))) refuse(quoted(names(given)[anyDuplicated(names(given))]), " is given twice.")
  Filter(Negate(is.null), given)
}

# The arguments in `...` over their defaults. Any other is refused.
taken <- function(given, ...) {
  defaults <- list(...)
  unknown <- setdiff(names(given)[!underscored(names(given)) %in% names(defaults)], "")
  if (length(unknown)) refuse("DirectSEM cannot honour ", quoted(unknown), " here. Leave it out.")
  utils::modifyList(defaults, named_arguments(given))
}

flag <- function(value, name) {
  if (!is.null(value) && !isTRUE(value) && !isFALSE(value)) refuse("'", name, "' must be TRUE or FALSE.")
  isTRUE(value)
}

# What `meanings` gives for an argument's value.
one_of <- function(value, meanings, name) {
  if (!is.character(value) || length(value) != 1 || !tolower(value) %in% tolower(names(meanings))) {
    refuse("DirectSEM cannot honour ", name, " = ", deparse1(value), ". It takes ", quoted(names(meanings)), ".")
  }
  meanings[[match(tolower(value), tolower(names(meanings)))]]
}
