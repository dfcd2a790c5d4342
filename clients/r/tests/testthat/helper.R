needs_server <- function() {
  skip_if(!nzchar(Sys.getenv("DIRECTSEM_URL")), "DIRECTSEM_URL names no server")
  skip_if_not_installed("lavaan")
}

quietly <- function(code) suppressMessages(suppressWarnings(code))

abilities <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
pupils <- function() lavaan::HolzingerSwineford1939

sent <- function(fit) attr(fit, "origin")$request
