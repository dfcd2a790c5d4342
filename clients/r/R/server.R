# Which server to call: the one that the environment names, or one that lasts as long as this R process.

own <- new.env()
START_SECONDS <- 120

server <- function() {
  url <- Sys.getenv("DIRECTSEM_URL")
  if (nzchar(url)) {
    return(list(url = url, key = Sys.getenv("DIRECTSEM_KEY")))
  }
  if (is.null(own$process) || !own$process$is_alive()) start_server()
  own$server
}

start_server <- function() {
  program <- Sys.which(Sys.getenv("DIRECTSEM_PROGRAM", "directsem"))
  if (!nzchar(program)) {
    refuse(
      "There is no DirectSEM server to call. Set DIRECTSEM_URL to a server's address, and DIRECTSEM_KEY to your ",
      "key. Or install DirectSEM on Linux or macOS, with `pip install .` in a clone; if the command `directsem` ",
      "is then not on the PATH, set DIRECTSEM_PROGRAM to its path.",
      code = "no_server"
    )
  }
  message("Starting DirectSEM on this machine. It stops when R does.")
  folder <- c("--data-dir", tempfile("sem"))
  log <- tempfile("sem", fileext = ".log")
  variables <- Sys.getenv()
  variables <- unclass(variables)[names(variables) != "DIRECTSEM_REDIS_URL"]
  failed <- function(why) refuse("DirectSEM did not start. ", paste(why, collapse = "\n"), code = "no_server")
  # Without a key, the machine's other users could read the data.
  key <- processx::run(program, c("keys", "add", "r", folder), env = variables, error_on_status = FALSE)
  if (key$status != 0) failed(key$stderr)
  process <- processx::process$new(
    program, c("serve", "--host", "127.0.0.1", "--port", "0", folder),
    env = variables, stdout = "|", stderr = log, supervise = TRUE
  )
  process$poll_io(1000 * START_SECONDS)
  announced <- process$read_output()
  url <- regmatches(announced, regexpr("http://[0-9.:]+", announced))
  if (!length(url)) {
    process$kill()
    failed(readLines(log))
  }
  own$process <- process
  own$server <- list(url = url, key = trimws(key$stdout), noproxy = "*")
}
