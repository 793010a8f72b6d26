# Writes reference.json, with mgcv. Run it from this folder.
suppressMessages(library(mgcv))
case <- function(data, formula, family = "gaussian", knots = NULL) {
  rows <- read.csv(file.path("../reference/data", paste0(data, ".csv")), stringsAsFactors = TRUE)
  fit <- gam(as.formula(formula), family, rows, method = "REML", knots = knots,
             control = gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9), scale.est = "pearson"))
  tests <- summary(fit)$s.table
  at <- predict(fit, rows[c(1, 20, 50), ], se.fit = TRUE)
  list(data = data, formula = formula, family = family, knots = knots, edf = I(tests[, 1]), df = I(tests[, 2]),
       p_value = I(tests[, 4]), aic = AIC(fit), link = as.matrix(at$fit), se = as.matrix(at$se.fit))
}
cases <- list(
  p_spline = case("mcycle", 'accel ~ s(times, bs="ps", k=15)'),
  tests = case("pima", 'diabetes ~ s(age, bs="cr") + s(bmi, bs="cr") + s(ped, bs="cr", k=6)', "binomial"),
  interaction = case("pima", "glu ~ ti(age) + ti(bmi) + ti(age, bmi)"),
  margins = case("quakes", 'depth ~ te(long, lat, bs="ps", k=6)'),
  surface = case("quakes", "depth ~ s(long, lat)"),
  by_number = case("pima", 'npreg ~ s(age, by=bmi, bs="cr")', "poisson"),
  ends = case("nottem", 'temp ~ s(month, bs="cc", k=8) + s(year, bs="cc")', knots = list(month = c(0.5, 12.5))),
  quasi = case("biochemists", 'art ~ fem + s(ment, bs="cr") + s(phd, bs="cr")', "quasipoisson"),
  levels = case("biochemists", 'art ~ s(ment, bs="cr") + s(fem, bs="re")', "poisson")
)
jsonlite::write_json(cases, "reference.json", auto_unbox = TRUE, digits = 10, null = "null")
