# Each script is written for lavaan, and runs once with each package's functions.

run <- function(script, package) {
  functions <- mget(getNamespaceExports("directsem"), asNamespace(package), ifnotfound = list(NULL))
  quietly(eval(script, list2env(functions, parent = environment())))
}

keys <- function(table) {
  swap <- table$op == "~~" & table$lhs > table$rhs
  paste(ifelse(swap, table$rhs, table$lhs), table$op, ifelse(swap, table$lhs, table$rhs), table$group, table$level)
}

# lavaan prints three decimals, so numbers must agree to half of the last. Its optimiser stops at about a relative 1e-4.
expect_prints_as <- function(ours, theirs, what) {
  ours <- as.vector(unlist(ours))
  theirs <- as.vector(unlist(theirs))
  expect_gt(length(theirs), 0)
  expect_equal(is.na(ours), is.na(theirs), label = what)
  expect_lt(max(abs(ours - theirs) - 1e-4 * abs(theirs), na.rm = TRUE), 5e-4, label = what)
}

expect_same_table <- function(ours, theirs, columns, rows = TRUE) {
  for (column in columns) expect_prints_as(ours[match(keys(theirs), keys(ours)), column][rows], theirs[rows, column], column)
}

expect_lavaans_numbers <- function(script, measures, also = \(ours, theirs) NULL) {
  needs_server()
  script <- substitute(script)
  ours <- run(script, "directsem")
  theirs <- run(script, "lavaan")
  expect_s3_class(ours, "directsem_fit")
  table <- lavaan::parameterEstimates(theirs, standardized = TRUE)
  own <- quietly(parameterEstimates(ours, standardized = TRUE))
  free <- table$se > 0
  expect_same_table(own, table, c("est", "se", "z", "pvalue", "ci.lower", "ci.upper"), free)
  # Products are standardised in another way, and so is what is defined from them.
  is_product <- grepl(":", table$rhs)
  expect_same_table(own, table, "std.all", free & !is_product & !(table$op == ":=" & any(is_product)))
  expect_prints_as(quietly(fitMeasures(ours, measures)), lavaan::fitMeasures(theirs, measures), "fitMeasures")
  expect_length(coef(ours), length(lavaan::coef(theirs)))
  expect_equal(nobs(ours), lavaan::nobs(theirs))
  also(ours, theirs)
}

PLAIN <- c("npar", "chisq", "df", "pvalue", "cfi", "tli", "rmsea", "rmsea.ci.lower", "rmsea.ci.upper", "srmr", "logl", "aic", "bic")
SCALED <- c("chisq", "chisq.scaled", "df.scaled", "pvalue.scaled", "cfi", "cfi.scaled", "cfi.robust", "tli.robust", "rmsea.scaled", "rmsea.robust", "srmr")

test_that("a factor analysis, with its standardised solution, indices, covariances and scores", {
  expect_lavaans_numbers(cfa(abilities, data = pupils(), estimator = "ML"), PLAIN, function(ours, theirs) {
    expect_equal(keys(parameterEstimates(ours)), keys(lavaan::parameterEstimates(theirs)))
    standard <- lavaan::standardizedSolution(theirs)
    expect_same_table(standardizedSolution(ours), standard, c("est.std", "se", "z", "ci.lower", "ci.upper"))
    expect_same_table(modindices(ours), lavaan::modindices(theirs), c("mi", "epc"))
    expect_equal(keys(modindices(ours, sort. = TRUE, maximum.number = 3)), keys(lavaan::modindices(theirs, sort. = TRUE)[1:3, ]))
    expect_equal(dimnames(vcov(ours)), dimnames(lavaan::vcov(theirs)))
    expect_equal(c(vcov(ours)), c(lavaan::vcov(theirs)), tolerance = 1e-4)
    expect_prints_as(predict(ours), lavaan::predict(theirs), "scores")
    expect_prints_as(lavInspect(ours, "r2"), lavaan::lavInspect(theirs, "r2"), "r2")
    expect_prints_as(c(AIC(ours), BIC(ours)), lavaan::fitMeasures(theirs, c("aic", "bic")), "criteria")
    narrow <- lavaan::parameterEstimates(theirs, level = 0.9)
    expect_prints_as(confint(ours, "visual=~x2", level = 0.9), narrow[2, c("ci.lower", "ci.upper")], "confint")
    expect_output(print(summary(ours, fit.measures = TRUE, standardized = TRUE)), sprintf("%.3f", lavaan::fitMeasures(theirs, "chisq")))
  })
})

test_that("a structural model with equal loadings, correlated errors, means and robust errors", {
  expect_lavaans_numbers(measures = c(PLAIN, SCALED), {
    model <- "ind60 =~ x1 + x2 + x3
      dem60 =~ y1 + a*y2 + b*y3 + c*y4
      dem65 =~ y5 + a*y6 + b*y7 + c*y8
      dem60 ~ ind60
      dem65 ~ ind60 + dem60
      y1 ~~ y5
      y2 ~~ y4 + y6"
    sem(model, data = lavaan::PoliticalDemocracy, estimator = "MLR", meanstructure = TRUE)
  })
})

test_that("mediation with defined parameters, where incomplete rows are dropped", {
  expect_lavaans_numbers(measures = PLAIN, {
    model <- "x4 ~ a*x1 + grade\nx5 ~ b*x4 + c*x1\nindirect := a*b\ntotal := c + a*b"
    sem(model, data = pupils(), estimator = "ML")
  })
})

test_that("a growth curve with covariates", {
  expect_lavaans_numbers(measures = PLAIN, {
    model <- "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4\ns =~ 0*t1 + 1*t2 + 2*t3 + 3*t4\ni + s ~ x1 + x2\nt1 ~ c1\nt2 ~ c2"
    growth(model, data = lavaan::Demo.growth, estimator = "ML")
  })
})

test_that("partial invariance across groups", {
  expect_lavaans_numbers(measures = c(PLAIN, SCALED), {
    cfa(abilities,
      data = pupils(), estimator = "MLR", group = "school",
      group.equal = c("loadings", "intercepts", "lv.variances"), group.partial = c("visual=~x2", "x7~1")
    )
  })
})

test_that("one label ties the groups, and c() follows their first appearance", {
  expect_lavaans_numbers(measures = PLAIN, {
    sem("x4 ~ a*x1 + c(b1, b2)*x2\nx5 ~ x4\ngap := b1 - b2", data = pupils(), estimator = "ML", group = "school")
  })
})

test_that("ordered factors and items named as ordered", {
  expect_lavaans_numbers(measures = SCALED, {
    answers <- pupils()
    answers[c("x1", "x2", "x3")] <- lapply(answers[c("x1", "x2", "x3")], cut, 3, c("low", "middle", "high"), ordered_result = TRUE)
    answers[c("x4", "x5", "x6")] <- lapply(answers[c("x4", "x5", "x6")], cut, 4, FALSE)
    model <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6"
    cfa(model, data = answers, estimator = "WLSMV", ordered = c("x4", "x5", "x6"), std.lv = TRUE, parameterization = "theta")
  })
})

test_that("full information, where rows that lack a covariate are dropped", {
  expect_lavaans_numbers(measures = c(PLAIN, SCALED), {
    answers <- pupils()
    answers$x1[seq(1, 301, 7)] <- answers$x5[seq(2, 301, 5)] <- answers$ageyr[1:9] <- NA
    model <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nvisual + textual ~ ageyr"
    sem(model, data = answers, estimator = "MLR", missing = "fiml")
  })
})

test_that("a published covariance matrix", {
  expect_lavaans_numbers(measures = PLAIN, {
    cfa(abilities, sample.cov = cov(pupils()[paste0("x", 1:9)]), sample.nobs = 301, estimator = "ML", orthogonal = TRUE, std.lv = TRUE)
  })
})

test_that("moderation by a factor of two levels, with nothing centred", {
  expect_lavaans_numbers(measures = c("df", "npar", "logl", "aic"), also = \(ours, theirs) {
    expect_message(standardizedSolution(ours), "not by its own as in lavaan")
  }, {
    sem("x4 ~ b1*x1 + x2 + school + b3*x1:x2\nslope := b1 + 6*b3", data = pupils(), estimator = "ML")
  })
})

test_that("weights and clusters give lavaan's estimates and errors", {
  needs_server()
  answers <- transform(lavaan::Demo.twolevel, weight = 1 + cluster %% 3)
  for (design in list(list(cluster = "cluster"), list(sampling.weights = "weight"))) {
    arguments <- c(list("f =~ y1 + y2 + y3\nf ~ x1", answers, estimator = "MLR"), design)
    theirs <- lavaan::parameterEstimates(quietly(do.call(lavaan::sem, arguments)))
    expect_same_table(parameterEstimates(quietly(do.call(sem, arguments))), theirs, c("est", "se"), theirs$se > 0)
  }
})

test_that("a two-level model gives lavaan's estimates, errors and likelihood", {
  needs_server()
  model <- "level: 1\nfw =~ y1 + y2 + y3\nfw ~ x1\nlevel: 2\nfb =~ y1 + y2 + y3\nfb ~ w1"
  script <- bquote(sem(.(model), data = lavaan::Demo.twolevel, cluster = "cluster", estimator = "ML"))
  ours <- run(script, "directsem")
  theirs <- run(script, "lavaan")
  table <- lavaan::parameterEstimates(theirs)
  expect_same_table(parameterEstimates(ours), table, c("est", "se"), table$se > 0)
  expect_prints_as(fitMeasures(ours, c("chisq", "logl", "aic")), lavaan::fitMeasures(theirs, c("chisq", "logl", "aic")), "fit")
})

test_that("anova gives lavaan's difference tests, also where the fits differ in group.equal", {
  needs_server()
  for (estimator in c("ML", "MLR")) {
    script <- bquote({
      configural <- cfa(abilities, data = pupils(), estimator = .(estimator), group = "school")
      metric <- cfa(abilities, data = pupils(), estimator = .(estimator), group = "school", group.equal = "loadings")
      lavTestLRT(metric, configural)
    })
    ours <- run(script, "directsem")
    expect_equal(rownames(ours), c("configural", "metric"))
    expect_prints_as(ours, run(script, "lavaan")[names(ours)], estimator)
  }
})

test_that("a bootstrap's interval is lavaan's, up to the noise of the draws", {
  needs_server()
  model <- "x4 ~ a*x1\nx5 ~ b*x4 + x1\nindirect := a*b"
  fit <- sem(model, pupils(), estimator = "ML", se = "bootstrap", bootstrap = 2000)
  theirs <- lavaan::parameterEstimates(lavaan::sem(model, pupils(), estimator = "MLR"))
  expect_equal(fit$bootstrap$draws, 2000)
  expect_message(summary(sem("x4 ~ x1\nx5 ~ x4", pupils(), estimator = "ML", se = "none") |> quietly()), "scaled test")
  expect_same_table(parameterEstimates(fit), theirs, "est")
  # A standard error from 2,000 draws has a relative error of 1.6%.
  expect_equal(sqrt(diag(vcov(fit)))[c("a", "b")], theirs$se[1:2], tolerance = 0.06, ignore_attr = TRUE)
  expect_false(identical(confint(fit, "indirect", boot.ci.type = "bca"), confint(fit, "indirect")))
})
