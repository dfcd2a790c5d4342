# Two-level models on simulated pupils in schools. Run from the project's root.
library(lavaan)
set.seed(2)

pupils <- function(sizes) {
  school <- rep(seq_along(sizes), sizes)
  n <- length(school)
  between <- function(sd) rnorm(length(sizes), 0, sd)[school]
  # The errors are skewed, so that robust and plain results differ.
  within <- function(sd) (rchisq(n, 6) - 6) / sqrt(12) * sd
  z <- 2 + between(1)
  xb <- 0.3 * z + between(0.5)
  xw <- within(1)
  age <- rnorm(n, 12)
  mb <- 0.4 * xb + 0.2 * z + between(0.4)
  mw <- 0.5 * xw + within(0.8)
  fb <- 0.5 * mb + 0.2 * z + between(0.4)
  fw <- 0.3 * mw + 0.2 * xw + 0.1 * age + within(0.8)
  items <- sapply(1:4, function(i) i + c(1, 0.8, 1.2, 0.9)[i] * (fw + fb) + within(0.7) + between(0.3))
  colnames(items) <- paste0("y", 1:4)
  round(data.frame(school, sector = 1 + school %% 2, z, x = xb + xw, m = mb + mw, age, items), 3)
}
sets <- list(balanced = pupils(rep(8, 80)), unbalanced = pupils(sample(2:18, 120, TRUE)))
sets$gaps <- sets$unbalanced
for (name in c("m", "y1", "y2", "y3", "y4")) sets$gaps[runif(nrow(sets$gaps)) < 0.08, name] <- NA
for (name in names(sets)) {
  write.csv(sets[[name]], sprintf("tests/lavaan/data/schools_%s.csv", name), row.names = FALSE, na = "")
}

factor <- "level: 1\nfw =~ y1 + y2 + y3 + y4\nlevel: 2\nfb =~ y1 + y2 + y3 + y4"
models <- list(
  factor = factor,
  covariates = "level: within\nfw =~ y1 + y2 + y3\nfw ~ age\nlevel: between\nfb =~ y1 + y2 + y3\nfb ~ z",
  tied = "level: 1\nf =~ y1 + a*y2 + b*y3 + c*y4\nlevel: 2\nf =~ y1 + a*y2 + b*y3 + c*y4\ny4 ~~ 0*y4",
  contextual = "level: 1\ny1 ~ w*x + age\nlevel: 2\ny1 ~ b*x + z\ncontext := b - w",
  mediation_111 = "level: 1\nm ~ a*x\ny1 ~ b*m\nlevel: 2\nm ~ c*x\ny1 ~ d*m + x\nwithin := a*b\nbetween := c*d",
  mediation_211 = "level: 1\nf =~ y1 + y2 + y3\nf ~ m\nlevel: 2\ng =~ y1 + y2 + y3\nm ~ a*z\ng ~ b*m + z\nab := a*b",
  groups = paste0("group: 1\n", factor, "\ngroup: 2\n", factor)
)
cases <- rbind(
  data.frame(model = names(models), data = "unbalanced", estimator = "ML"),
  # lavaan's sandwich is wrong if a predictor of level 1 has a mean there, so these have none.
  data.frame(model = c("factor", "tied", "groups"), data = "unbalanced", estimator = "MLR"),
  data.frame(model = c("factor", "contextual", "factor", "covariates", "mediation_211"),
             data = rep(c("balanced", "gaps"), 2:3), estimator = "ML")
)
measures <- c("npar", "df", "chisq", "logl", "aic", "bic", "cfi", "rmsea", "srmr_within", "srmr_between",
              "baseline.chisq", "baseline.df", "chisq.scaled")

answers <- lapply(split(cases, with(cases, paste(model, data, estimator))), function(case) {
  grouped <- case$model == "groups"
  data <- sets[[case$data]]
  fit <- sem(models[[case$model]], data[order(data$sector), ], cluster = "school", estimator = case$estimator,
             group = if (grouped) "sector", missing = if (case$data == "gaps") "ml" else "listwise",
             fixed.x = case$model != "mediation_111" && !(case$model == "mediation_211" && case$data == "gaps"))
  found <- parameterEstimates(fit, standardized = TRUE)
  found$level <- match(found$level, unique(found$level))
  all <- fitMeasures(fit)
  list(model = models[[case$model]], data = case$data, grouped = grouped, fixed_x = lavInspect(fit, "options")$fixed.x,
       robust = case$estimator == "MLR",
       parameters = found[intersect(c("lhs", "op", "rhs", "level", "group", "est", "se", "std.all"), names(found))],
       fit = as.list(all[intersect(measures, names(all))]),
       icc = if (!grouped) as.list(lavInspect(fit, "icc")))
})
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = 6, dataframe = "columns"), "tests/lavaan/levels.json")
