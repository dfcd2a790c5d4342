test_that("a saved fit outlives its job, and gives reports, a diagram and broom's tables", {
  needs_server()
  fit <- quietly(cfa(abilities, pupils(), estimator = "ML"))
  fit <- unserialize(serialize(fit, NULL))
  send(c("jobs", origin(fit)$id), method = "DELETE")
  word <- report(fit, withr::local_tempfile(fileext = ".docx"))
  expect_true("word/document.xml" %in% utils::unzip(word, list = TRUE)$Name)
  expect_match(readLines(report(fit, withr::local_tempfile(fileext = ".html")), warn = FALSE), "visual", all = FALSE)
  expect_error(report(fit, "report.pdf"), "pdf")
  expect_equal(tidy(fit, conf.int = TRUE)[2, c("term", "estimate", "conf.low")], ignore_attr = TRUE, data.frame(
    "visual =~ x2", coef(fit)[[1]], confint(fit)[1, 1]
  ))
  expect_equal(unlist(glance(fit)[c("AIC", "nobs")]), c(AIC = AIC(fit), nobs = 301))
  skip_if_not_installed("rsvg")
  withr::local_pdf(NULL)
  plot(fit)
  expect_gt(length(unique(c(grid::grid.get(grid::getNames()[1])$raster))), 2)
})

test_that("invariance finds the intercepts that differ between the schools", {
  needs_server()
  ladder <- quietly(invariance(abilities, pupils(), group = "school"))
  expect_equal(ladder$group_partial, c("x3 ~ 1", "x7 ~ 1"))
  expect_output(print(ladder), "configural")
})

test_that("a study's power is that of the textbook, and a fit can be its population", {
  needs_server()
  study <- powerAnalysis("y ~ 0.28*x", n = 100, replications = 1000, standardized = TRUE, estimator = "ML")
  # Fisher's z gives 0.81, and the simulation's error is 0.012.
  expect_equal(study$summary$power[study$summary$op == "~"], pnorm(atanh(0.28) * sqrt(97) - 1.96), tolerance = 0.05)
  fit <- sem("x4 ~ x1", pupils(), estimator = "ML")
  expect_equal(quietly(powerAnalysis(fit, n = 50, replications = 20))$summary$true[1], coef(fit)[[1]])
})

test_that("a fit leaves R's random numbers alone", {
  needs_server()
  withr::local_seed(1)
  before <- .Random.seed
  sem("x4 ~ x1", pupils(), estimator = "ML")
  expect_identical(.Random.seed, before)
})

test_that("without a server, the error says how to get one", {
  withr::local_envvar(DIRECTSEM_URL = "", DIRECTSEM_PROGRAM = tempfile())
  expect_error(sem("y ~ x", data.frame(x = 1:9, y = 1:9)), "DIRECTSEM_URL.*pip install", class = "directsem_no_server")
})
