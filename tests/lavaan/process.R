# Conditional effects of PROCESS's models, written by hand as := lines. Run from the project's root.
library(lavaan)
set.seed(58)
n <- 240
data <- data.frame(x = rnorm(n, 3), w = rnorm(n, 5, 2), z = rnorm(n, 1))
data$m <- with(data, 0.3 * x + 0.1 * w + 0.15 * x * w + rnorm(n))
data$m2 <- with(data, 0.2 * x + 0.4 * m + rnorm(n))
data$y <- with(data, 0.2 * x + 0.1 * m + 0.3 * m2 + 0.08 * m * w + 0.1 * x * z + rnorm(n))
data <- round(data, 4)
write.csv(data, "tests/lavaan/data/process.csv", row.names = FALSE)

first <- "m ~ a*x\n"
moderated <- "m ~ a*x + w + aw*x:w\n"
# Each model, and then its effects of x on y at w = 7 and z = 2.
models <- list(
  `1` = c("y ~ c*x + w + cw*x:w", direct = "c + 7*cw"),
  `2` = c("y ~ c*x + w + z + cw*x:w + cz*x:z", direct = "c + 7*cw + 2*cz"),
  `3` = c("y ~ c*x + w + z + cw*x:w + cz*x:z + w:z + cwz*x:w:z", direct = "c + 7*cw + 2*cz + 14*cwz"),
  `4` = c(paste0(first, "m2 ~ a2*x\ny ~ c*x + b*m + b2*m2"),
          m = "a*b", m2 = "a2*b2", total_indirect = "a*b + a2*b2", direct = "c", total = "c + a*b + a2*b2"),
  `6` = c(paste0(first, "m2 ~ a2*x + d*m\ny ~ c*x + b*m + b2*m2"),
          m = "a*b", m2 = "a2*b2", m.m2 = "a*d*b2", total = "c + a*b + a2*b2 + a*d*b2"),
  `7` = c(paste0(moderated, "y ~ c*x + b*m"), m = "(a + 7*aw)*b", index = "aw*b", total = "c + (a + 7*aw)*b"),
  `8` = c(paste0(moderated, "y ~ c*x + b*m + w + cw*x:w"),
          m = "(a + 7*aw)*b", index = "aw*b", direct = "c + 7*cw", total = "c + 7*cw + (a + 7*aw)*b"),
  `14` = c(paste0(first, "y ~ c*x + b*m + w + bw*m:w"), m = "a*(b + 7*bw)", index = "a*bw"),
  `15` = c(paste0(first, "y ~ c*x + b*m + w + cw*x:w + bw*m:w"),
           m = "a*(b + 7*bw)", index = "a*bw", direct = "c + 7*cw"),
  `58` = c(paste0(moderated, "y ~ c*x + b*m + w + bw*m:w"), m = "(a + 7*aw)*(b + 7*bw)"),
  `59` = c(paste0(moderated, "y ~ c*x + b*m + w + cw*x:w + bw*m:w"),
           m = "(a + 7*aw)*(b + 7*bw)", total = "c + 7*cw + (a + 7*aw)*(b + 7*bw)")
)
# lavaan multiplies only two variables.
data$xwz <- with(data, x * w * z)

answers <- lapply(models, function(model) {
  effects <- model[-1]
  lines <- paste0("effect.", names(effects), " := ", effects)
  text <- paste(c(sub("x:w:z", "xwz", model[1]), lines), collapse = "\n")
  found <- parameterEstimates(sem(text, data, information = "observed"))
  found <- found[found$op == ":=", ]
  list(model = unname(model[1]), effects = setNames(Map(c, found$est, found$se), names(effects)))
})
jsonlite::write_json(answers, "tests/lavaan/process.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
