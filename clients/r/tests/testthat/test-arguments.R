test_that("an argument that cannot be honoured is named as it was typed", {
  needs_server()
  refused <- list(
    mimic = "Mplus", std.ov = TRUE, missing = "two.stage", se = "robust.sem", test = "satorra.bentler", bootstrap = 100,
    sampling.weights = 3, std.lv = "yes", group.equal = "loadings", ordered = "x11", sample.cov = list(diag(2)), kind = "compare"
  )
  for (name in names(refused)) {
    arguments <- c(list(abilities, pupils(), estimator = "ML"), refused[name])
    expect_error(do.call(cfa, arguments), name, fixed = TRUE, class = "directsem_error")
  }
  expect_error(cfa(abilities, pupils(), estimator = "DWLS"), "estimator = \"DWLS\".*'WLSMV'")
  expect_error(cfa(abilities, pupils(), std.lv = TRUE, scaling = "effects"), "'std.lv' and 'scaling'")
  expect_error(cfa(abilities, pupils(), group = "sex", meanstructure = FALSE), "meanstructure")
  expect_error(cfa(abilities, pupils(), TRUE), "by its name")
  fit <- sem("x4 ~ x1", pupils(), estimator = "ml")
  expect_equal(fit$options$se, "standard")
  expect_error(parameterEstimates(fit, fmi = TRUE), "'fmi'")
  expect_error(parameterEstimates(fit, boot.ci.type = "bca.simple"), "bca.simple")
  expect_error(standardizedSolution(fit, type = "std.lv"), "std.lv")
  expect_error(fitMeasures(fit, "gfi"), "'gfi'")
  expect_error(predict(fit, newdata = pupils()), "'newdata'")
  expect_error(summary(fit, modindices = TRUE), "'modindices'")
  expect_error(anova(fit, sem("x4 ~ x1", pupils(), estimator = "MLR")), "differ in 'se'")
  expect_error(anova(fit, sem("x4 ~ x1", pupils()[301:1, ], estimator = "ML")), "different data")
})

test_that("our own options pass, and the default estimator says that it is not lavaan's", {
  needs_server()
  model <- paste(abilities, "\nspeed ~ a*visual + textual + visual:textual")
  expect_message(fit <- suppressWarnings(sem(model, pupils(), wald = "a == 0", probe = list(textual = 1), level = 0.9)), "'croon'")
  expect_equal(fit$wald$df, 1)
  expect_equal(fit$options[c("probe", "level")], list(probe = list(textual = 1), level = 0.9))
})

test_that("the service's warnings and errors are R's", {
  needs_server()
  warnings <- list()
  withCallingHandlers(cfa(abilities, pupils(), estimator = "ML"), warning = function(found) {
    warnings[[found$code]] <<- found
    invokeRestart("muffleWarning")
  })
  expect_s3_class(warnings$model_rejected, "directsem_model_rejected")
  expect_match(conditionMessage(warnings$model_rejected), "visual =~ x9")
  expect_error(sem("x4 ~ {x1}", pupils()), "{", fixed = TRUE, class = "directsem_error")
})

test_that("imputations and plausible values are pooled, with their columns sent", {
  needs_server()
  slopes <- vapply(c("x1", "x3"), \(name) coef(lm(pupils()[[name]] ~ pupils()$x4))[[2]], 0)
  stacked <- rbind(cbind(pupils(), .imp = 1), transform(pupils(), x1 = x3, .imp = 2))
  imputed <- quietly(sem("x1 ~ x4", stacked, estimator = "MLR", imputation = ".imp"))
  plausible <- quietly(sem("sight ~ x4", pupils(), plausible_values = list(sight = c("x1", "x3"))))
  expect_equal(c(coef(imputed)[[1]], coef(plausible)[[1]]), rep(mean(slopes), 2), tolerance = 1e-6)
})
