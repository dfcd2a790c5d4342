test_that("only the columns in use are sent, with every digit and under their own names", {
  needs_server()
  answers <- tibble::tibble(`größe` = pupils()$x1 / 3 * 1e-7, `信任` = pupils()$x4, `Q3: "why"?` = scale(pupils()$x2), email = "a@example.org")
  fit <- sem("信任 ~ größe + `Q3: \"why\"?`", answers, estimator = "ML")
  expect_setequal(names(sent(fit)$data), names(answers)[1:3])
  expect_equal(names(coef(fit))[1], "信任~größe")
  expect_equal(coef(fit)[1:2], coef(lm(answers[[2]] ~ answers[[1]] + answers[[3]]))[2:3], tolerance = 1e-7, ignore_attr = TRUE)
  expect_identical(jsonlite::fromJSON(as_json(sent(fit)))$data[["größe"]], answers[[1]])
})

test_that("SPSS's user-missing values are missing, and its labels name the groups", {
  needs_server()
  skip_if_not_installed("haven")
  file <- withr::local_tempfile(fileext = ".sav")
  answers <- pupils()[c("x1", "x4", "sex")]
  answers$x1 <- haven::labelled_spss(replace(answers$x1, 1:10, 5.5), c(Refused = 5.5), na_values = 5.5)
  answers$sex <- haven::labelled_spss(replace(answers$sex, 11:13, 9), c(Boy = 1, Girl = 2, Unknown = 9), na_range = c(8, 9))
  haven::write_sav(answers, file)
  fit <- quietly(sem("x4 ~ x1", haven::read_sav(file, user_na = TRUE), estimator = "ML", group = "sex"))
  kept <- subset(pupils()[-(1:13), ], x1 != 5.5)
  expect_equal(unlist(fit$groups$n), c(Boy = sum(kept$sex == 1), Girl = sum(kept$sex == 2)))
  expect_equal(coef(fit)[["x4~x1.g2"]], coef(lm(x4 ~ x1, kept, sex == 2))[["x1"]], tolerance = 1e-6)
})

test_that("a factor of three levels is contrasted with its first, as in lm", {
  needs_server()
  answers <- transform(pupils(), age = cut(ageyr, c(0, 11, 13, 20), c("young", "middle", "old")))
  fit <- quietly(sem("x4 ~ age", answers, estimator = "ML"))
  expect_equal(coef(fit)[c("x4~age[middle]", "x4~age[old]")], coef(lm(x4 ~ age, answers))[-1], tolerance = 1e-6, ignore_attr = TRUE)
})

test_that("groups keep the order in which they appear, whatever their type", {
  needs_server()
  second <- pupils()$sex == 2
  for (kind in list(!second, ifelse(second, "01", "02"), ifelse(second, 5, 1e5), ifelse(second, "EU", "NA"), ifelse(second, "A ", "Zoë"))) {
    fit <- quietly(sem("x4 ~ x1", cbind(pupils(), kind), estimator = "ML", group = "kind"))
    expect_equal(lavInspect(fit, "nobs"), c(sum(!second), sum(second)))
  }
})

test_that("prepare renames, recodes and filters by columns outside the model", {
  needs_server()
  answers <- transform(pupils(), x1 = replace(x1, 1:5, -99))
  fit <- quietly(sem("x4 ~ sight", answers, estimator = "ML", prepare = list(
    rename = c(x1 = "sight"), missing_codes = -99, filters = list(list(column = "school", value = "Pasteur"))
  )))
  expect_equal(coef(fit)[[1]], coef(lm(x4 ~ x1, answers, x1 > -99 & school == "Pasteur"))[[2]], tolerance = 1e-6)
})

test_that("data that would change on the way are refused", {
  needs_server()
  expect_error(sem("x4 ~ x1", transform(pupils(), x1 = 1 / (sex - 1))), "'x1' holds an infinite value")
  expect_error(sem("x4 ~ x11", pupils()), "no column 'x11'", class = "directsem_unknown_variable")
  expect_error(sem("x4 ~ x1", cbind(pupils(), x1 = 1)), "several columns named 'x1'")
  ranked <- transform(pupils(), x1 = cut(x1, 3, c("Low", "High", "Unsure"), ordered_result = TRUE))
  expect_error(cfa(abilities, ranked, prepare = list(missing_codes = "Unsure")), "ordered factor 'x1'")
})

test_that("the server reads a file, and fits to it can be compared", {
  needs_server()
  file <- withr::local_tempfile(fileext = ".csv")
  write.csv2(pupils(), file, row.names = FALSE)
  fits <- lapply(c("x4 ~ x1", "x4 ~ 0*x1"), \(model) quietly(sem(model, file, estimator = "ML", read = list(decimal = ","))))
  expect_equal(anova(fits[[1]], fits[[2]])$`Chisq diff`[2], -301 * log(1 - cor(pupils()$x4, pupils()$x1)^2), tolerance = 1e-6)
})
