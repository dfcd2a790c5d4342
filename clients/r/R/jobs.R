# Calls to the service, and the life of a job.

# Seventeen digits give back every double exactly.
as_json <- function(body) enc2utf8(jsonlite::toJSON(body, auto_unbox = TRUE, digits = I(17), na = "null", null = "null"))

send <- function(path, body = NULL, headers = list(), query = list(), method = if (is.null(body)) "GET" else "POST") {
  to <- server()
  call <- httr2::request(to$url) |>
    httr2::req_url_path_append("v1", path) |>
    httr2::req_url_query(!!!query) |>
    httr2::req_method(method) |>
    httr2::req_headers(!!!headers) |>
    httr2::req_options(noproxy = to$noproxy) |>
    httr2::req_retry(max_tries = 5, is_transient = \(reply) httr2::resp_status(reply) == 503) |>
    httr2::req_error(is_error = \(reply) FALSE)
  if (nzchar(to$key)) call <- httr2::req_auth_bearer_token(call, to$key)
  if (is.raw(body)) call <- httr2::req_body_raw(call, body, "application/octet-stream")
  if (is.list(body)) call <- httr2::req_body_raw(call, charToRaw(as_json(body)), "application/json")
  reply <- tryCatch(httr2::req_perform(call), httr2_failure = function(error) {
    refuse("DirectSEM does not answer at ", to$url, ". ", conditionMessage(error$parent), code = "no_server")
  })
  if (httr2::resp_is_error(reply)) {
    if (!identical(httr2::resp_content_type(reply), "application/problem+json")) {
      refuse(to$url, " answered with status ", httr2::resp_status(reply), ". Check DIRECTSEM_URL.", code = "no_server")
    }
    problem <- parsed(reply)
    refuse(problem$detail, if (problem$status == 401) " In R, set DIRECTSEM_KEY.", code = problem$code)
  }
  reply
}

parsed <- function(reply) httr2::resp_body_json(reply, simplifyVector = TRUE)

# The job, once it has succeeded. Leaving early, as by an interrupt, cancels it.
run_job <- function(request) {
  once <- paste(format(Sys.time(), "%s%OS6"), basename(tempfile()), sep = "-")
  job <- parsed(send("jobs", request, list(`Idempotency-Key` = once)))
  is_open <- function() job$status %in% c("queued", "running")
  cli::cli_progress_bar("DirectSEM", total = NA, auto_terminate = FALSE)
  on.exit(if (is_open()) try(send(c("jobs", job$id, "cancel"), method = "POST"), silent = TRUE), add = TRUE)
  while (is_open()) {
    job <- parsed(send(c("jobs", job$id), headers = list(Prefer = "wait=1")))
    if (isTRUE(job$progress$total > 0)) cli::cli_progress_update(set = job$progress$done, total = job$progress$total)
  }
  if (job$status != "succeeded") {
    refuse(job$error$detail %||% "The job was cancelled.", code = job$error$code %||% "cancelled")
  }
  job
}

# The service's result. Its origin holds the request, so that a saved result outlives its job.
result_of <- function(request, class, ...) {
  job <- run_job(request)
  relay(job)
  structure(job$result, class = c(class, "directsem"), origin = list2env(list(request = request, id = job$id, ...)))
}

origin <- function(object) attr(object, "origin")

# The same job again, with changes that must leave the estimates as they are.
rerun <- function(object, ...) {
  request <- utils::modifyList(origin(object)$request, list(...))
  job <- run_job(request[names(request) != "webhook"])
  numbers <- function(result) list(result$parameters$est, result$steps$fit$chi_square$statistic, result$summary$mean)
  if (!isTRUE(all.equal(numbers(job$result), numbers(object), tolerance = 1e-6))) {
    refuse("The server no longer gives this result's numbers. Run the analysis again.", code = "result_changed")
  }
  job
}

# Calls `use` with the id of the result's job, which is run again if the server no longer has it.
with_job <- function(object, use) {
  from <- origin(object)
  tryCatch(use(from$id), directsem_not_found = function(error) {
    from$id <- rerun(object)$id
    use(from$id)
  })
}

exported <- function(object, name, query = list()) with_job(object, \(id) send(c("jobs", id, name), query = query))

# A large part of a fit's result, which is fetched when it is first wanted.
extra <- function(object, name) {
  from <- origin(object)
  if (is.null(from[[name]])) from[[name]] <- rerun(object, extras = I(name))$result[[name]]
  from[[name]]
}
