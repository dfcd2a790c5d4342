# Stores the answers of lavaan and semTools for tests of invariance, nested models and Wald tests. From the
# repository's root, after answers.R:  Rscript tests/lavaan/steps.R

suppressMessages({library(lavaan); library(semTools)})
source("tests/lavaan/simulate.R")

# Two waves of four items, as numbers (a, b) and in four categories (p, q). The second item drifts.
set.seed(17)
n <- 600
before <- rnorm(n)
after <- 0.4 + 0.6 * before + 0.9 * rnorm(n)
specific <- matrix(0.3 * rnorm(4 * n), n)
a <- items("a", before, c(0.9, 0.7, 0.8, 0.6), noise = skewed) + specific
b <- items("b", after, c(0.9, 0.7, 0.8, 0.6), c(0, 0.3, 0, 0), noise = skewed) + specific
cuts <- c(-0.7, 0.2, 1)
repeated <- cbind(round(a, 3), round(b, 3), setNames(cut_up(a, cuts), paste0("p", 1:4)),
                  setNames(cut_up(b, cuts), paste0("q", 1:4)), arm = rep(c("control", "treated"), n / 2))
save <- function(frame, name) write.csv(frame, paste0("tests/lavaan/data/", name, ".csv"), row.names = FALSE, quote = FALSE, na = "")
save(repeated, "repeated")
save(with_gaps(repeated, names(repeated)[c(2:8, 10:16)], repeated$a1), "repeated_gaps")

load_data <- function(name) read.csv(paste0("tests/lavaan/data/", name, ".csv"))
named <- function(prefixes, count) paste0(rep(prefixes, each = count), seq_len(count))

arguments <- function(data, request) Filter(Negate(is.null), list(
  data = load_data(data), group = request[["group"]], ordered = unlist(request$ordinal), cluster = request$cluster,
  sampling.weights = request$weights,
  estimator = if (!is.null(request$ordinal)) "WLSMV" else if (identical(request$se, "standard")) "ML" else "MLR",
  missing = if (!grepl("gaps", data)) NULL else if (is.null(request$ordinal)) "ml" else
    if (identical(request$missing, "available")) "pairwise"
))

measures <- function(fit) {
  all <- fitMeasures(fit)
  first <- function(...) unname(na.omit(all[c(...)])[1])
  if (lavInspect(fit, "categorical")) all <- all[!grepl("robust", names(all))]
  list(statistic = first("chisq.scaled", "chisq"), df = first("df"), cfi = first("cfi.robust", "cfi.scaled", "cfi"),
       rmsea = first("rmsea.robust", "rmsea.scaled", "rmsea"), srmr = first("srmr"))
}

difference <- function(general, restricted) {
  test <- lavTestLRT(general, restricted)
  list(statistic = test[2, "Chisq diff"], df = test[2, "Df diff"])
}

ladder <- function(data, ..., steps = NULL) {
  request <- list(...)
  given <- c(arguments(data, request), if (!is.null(request$ordinal)) list(parameterization = "theta"))
  kinds <- c(thresholds = "thresholds", metric = "loadings", scalar = "intercepts", strict = "residuals")
  if (is.null(request$ordinal)) kinds <- kinds[-1]
  fits <- list()
  for (count in 0:length(kinds)) {
    name <- c("configural", names(kinds))[count + 1]
    if (!is.null(steps) && !name %in% steps) next
    equal <- if (count) unname(kinds[seq_len(count)]) else ""
    syntax <- do.call(measEq.syntax, c(given[names(given) %in% c("data", "group", "ordered", "parameterization")], list(
      request$model, meanstructure = TRUE, ID.fac = "std.lv", ID.cat = "Wu.Estabrook.2016",
      group.equal = if (is.null(request[["group"]])) "" else equal, long.equal = if (is.null(request$waves)) "" else equal,
      group.partial = c(unlist(request$group_partial), "")[1:max(1, length(request$group_partial))],
      longFacNames = if (is.null(request$waves)) list() else list(f = unlist(request$waves))
    )))
    fits[[name]] <- do.call(cfa, c(list(as.character(syntax)), given))
  }
  found <- lapply(seq_along(fits), function(i) c(list(name = names(fits)[i]), measures(fits[[i]]),
    if (i > 1 && measures(fits[[i]])$df > measures(fits[[i - 1]])$df) list(difference = difference(fits[[i - 1]], fits[[i]]))))
  means <- subset(parameterEstimates(fits$scalar), op == "~1" & lhs %in% lavNames(fits$scalar, "lv") & se > 0)
  list(data = data, request = request, steps = found, means = means[c("lhs", "est", "se")])
}

nested <- function(data, ...) {
  request <- list(...)
  fits <- lapply(request$models, function(model) do.call(sem, c(list(model), arguments(data, request))))
  list(data = data, request = request, difference = difference(fits$general, fits$restricted))
}

wald <- function(data, ...) {
  request <- list(...)
  fit <- do.call(sem, c(list(request$model), arguments(data, request)))
  test <- lavTestWald(fit, paste(request$wald, collapse = "\n"))
  list(data = data, request = request, statistic = test$stat, df = test$df)
}

ABILITIES <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
AB <- "A =~ a1 + a2 + a3 + a4\nB =~ b1 + b2 + b3 + b4"
PQ <- "P =~ p1 + p2 + p3 + p4\nQ =~ q1 + q2 + q3 + q4"
ABC <- paste(AB, "C =~ c1 + c2 + c3", sep = "\n")
ORDINAL <- c(named(c("a", "b"), 4), named("c", 3))
PATHS <- paste(ABC, "B ~ a*A\nC ~ b*B + c*A", sep = "\n")
TWO <- list(general = PATHS, restricted = paste(AB, "C =~ c1 + k*c2 + k*c3", "B ~ A\nC ~ B", sep = "\n"))

ladders <- list(
  groups = ladder("holzinger", model = ABILITIES, group = "school"),
  groups_plain = ladder("holzinger", model = ABILITIES, group = "school", se = "standard"),
  groups_partial = ladder("holzinger", model = ABILITIES, group = "school", group_partial = list("x3 ~ 1", "visual =~ x2")),
  three_groups_gaps = ladder("survey_gaps", model = ABC, group = "region"),
  weights = ladder("survey", model = AB, group = "female", weights = "weight"),
  clusters = ladder("survey", model = "A =~ a1 + a2 + a3 + a4", group = "region", cluster = "school"),
  waves = ladder("repeated", model = AB, waves = list(c("A", "B"))),
  waves_gaps = ladder("repeated_gaps", model = AB, waves = list(c("A", "B"))),
  waves_and_groups = ladder("repeated", model = AB, waves = list(c("A", "B")), group = "arm", steps = c("configural", "metric", "scalar")),
  ordinal_groups = ladder("likert", model = ABC, group = "sex", ordinal = ORDINAL),
  ordinal_groups_listwise = ladder("likert_gaps", model = AB, group = "sex", ordinal = ORDINAL[1:8]),
  ordinal_groups_pairwise = ladder("likert_gaps", model = AB, group = "sex", ordinal = ORDINAL[1:8], missing = "available"),
  ordinal_and_continuous = ladder("likert", model = "A =~ a1 + a2 + a3 + a4\nY =~ y1 + y2 + y3", group = "sex", ordinal = ORDINAL[1:4]),
  ordinal_waves = ladder("repeated", model = PQ, waves = list(c("P", "Q")), ordinal = named(c("p", "q"), 4)),
  ordinal_waves_pairwise = ladder("repeated_gaps", model = PQ, waves = list(c("P", "Q")), ordinal = named(c("p", "q"), 4), missing = "available"),
  binary = ladder("likert", model = "U =~ u1 + u2 + u3 + u4 + u5", group = "sex", ordinal = named("u", 5), steps = c("configural", "scalar", "strict"))
)

holzinger <- load_data("holzinger")
scalar <- cfa(ABILITIES, holzinger, group = "school", group.equal = c("loadings", "intercepts"))
table <- parTable(scalar)
scores <- lavTestScore(scalar)$uni
scores <- cbind(table[match(scores$lhs, table$plabel), c("lhs", "op")], statistic = scores$X2)

one <- cfa("g =~ x1 + x2 + x3 + x9\nh =~ x4 + x5 + x6\nk =~ x7 + x8", holzinger)
gaps <- lavInspect(one, "loglik.casewise") - lavInspect(cfa(ABILITIES, holzinger), "loglik.casewise")

jsonlite::write_json(list(
  ladders = ladders,
  intercept_scores = subset(scores, op == "~1"),
  likelihood_gaps = list(sum = sum(gaps), sd = sd(gaps)),
  nested = list(
    robust = nested("survey", models = TWO),
    plain = nested("survey", models = TWO, se = "standard"),
    gaps = nested("survey_gaps", models = TWO),
    design = nested("survey", models = TWO, weights = "weight", cluster = "school"),
    groups = nested("survey", models = lapply(TWO, gsub, pattern = "[abck]\\*", replacement = ""), group = "female"),
    ordinal = nested("likert", models = TWO, ordinal = ORDINAL)
  ),
  wald = list(
    robust = wald("survey", model = PATHS, estimator = "ml", wald = list("a == b", "c == 0")),
    product = wald("survey_gaps", model = PATHS, estimator = "ml", wald = list("a * b == c")),
    ordinal = wald("likert", model = PATHS, estimator = "dwls", ordinal = ORDINAL, wald = list("a == b", "b == c"))
  )
), "tests/lavaan/steps.json", auto_unbox = TRUE, digits = I(8), pretty = FALSE)
