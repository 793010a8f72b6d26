# Writes reference.json, with mice 3, mitml, mitools and survey. Run it from this folder.
# Imputation k takes each blanked value from the row k places on, so that no seed is needed.
suppressMessages({library(mice); library(mitml); library(survey)})
read <- function(name) read.csv(file.path("../reference/data", paste0(name, ".csv")))
borrow <- function(x, blank, k) replace(x, blank, x[!blank][(which(blank) - 1 + k) %% sum(!blank) + 1])
tight <- glm.control(1e-14, 100)

births <- read("birthwt")
row <- seq_len(nrow(births)) - 1
imputed <- lapply(1:6, function(k) transform(births, lwt = borrow(lwt, row %% 3 == 0, k),
                                             race = borrow(race, row %% 4 == 1, k)))
pooled <- function(response, family) {
  fits <- function(terms) lapply(imputed, function(d) glm(reformulate(terms, response), family, d, control = tight))
  full <- fits(c("factor(race)", "lwt", "smoke"))
  found <- pool(as.mira(full))$pooled
  test <- testModels(full, fits(c("lwt", "smoke")), method = "D1", df.com = df.residual(full[[1]]))$test
  list(estimate = found$estimate, se = sqrt(found$t), df = found$df, fmi = found$fmi, race = test[1, 1:4])
}

people <- read("nhanes")
fits <- lapply(1:4, function(k) {
  people$HI_CHOL <- borrow(people$HI_CHOL, is.na(people$HI_CHOL), k)
  design <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = people)
  svyglm(HI_CHOL ~ factor(race) + agecat, design, family = quasibinomial, control = tight)
})
combined <- mitools::MIcombine(fits)

strata <- xtabs(~ I(smoke == 0) + I(low == 0) + race, births)
plain <- mantelhaen.test(strata, correct = FALSE)
exact <- fisher.test(margin.table(strata, 1:2))

jsonlite::write_json(list(
  gaussian = pooled("bwt", gaussian), binomial = pooled("low", binomial),
  survey = list(estimate = unname(coef(combined)), se = unname(sqrt(diag(vcov(combined))))),
  mantel_haenszel = list(odds_ratio = unname(c(plain$estimate, plain$conf.int, plain$p.value)),
                         corrected = unname(mantelhaen.test(strata)$statistic)),
  fisher = unname(c(exact$estimate, exact$conf.int, exact$p.value))
), "reference.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
