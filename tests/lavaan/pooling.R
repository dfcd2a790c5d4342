# Plausible values under Fay's weights, by survey and mitools; imputations by lavaan and mitools.
# Run from the project's root.
library(survey)
library(mitools)
set.seed(3)
n <- 160
pair <- rep(1:8, each = n / 8)
half <- rep(c(1, -1), each = 10, times = 8)
x <- rnorm(n) + rnorm(16)[pair * 2 - (half > 0)] / 2
skill <- 0.5 * x + rnorm(n)
data <- data.frame(w = runif(n, 1, 3), x, y = 0.4 * skill + 0.2 * x + rnorm(n))
for (i in 1:5) data[[sprintf("PV%dMATH", i)]] <- skill + rnorm(n, sd = 0.6)
signs <- hadamard(11) * 2 - 1
for (r in 1:12) data[[paste0("r", r)]] <- data$w * (1 + 0.5 * half * signs[r, pair + 1])
data <- round(data, 4)
write.csv(data, "tests/lavaan/data/plausible.csv", row.names = FALSE)

design <- svrepdesign(data = data, weights = ~w, repweights = "r[0-9]+", type = "Fay", rho = 0.5, mse = TRUE)
sets <- lapply(1:5, function(i) transform(data, math = data[[sprintf("PV%dMATH", i)]]))
pooled <- function(estimates, variances, df) {
  found <- MIcombine(estimates, variances, df.complete = df)
  lapply(list(est = coef(found), se = sqrt(diag(vcov(found))), df = found$df, fmi = found$missinfo), as.list)
}
replicated <- lapply(sets, function(own) svyglm(y ~ math + x, update(design, math = own$math)))
plain <- lapply(sets, function(own) lavaan::sem("y ~ math + x", own))
answers <- list(
  replicated = pooled(lapply(replicated, coef), lapply(replicated, vcov), degf(design)),
  plain = pooled(lapply(plain, function(fit) c(lavaan::coef(fit))), lapply(plain, function(fit) unclass(lavaan::vcov(fit))), n - 1)
)
jsonlite::write_json(answers, "tests/lavaan/pooling.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
