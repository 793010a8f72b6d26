# Writes boot.json: R's bootstrap of a logistic model, from 40,000 replicates.
library(boot)
set.seed(1)
births <- read.csv("../reference/data/birthwt.csv")
X <- model.matrix(~ lwt + smoke, births)
refit <- function(data, rows) {
  fit <- glm.fit(X[rows, ], data$low[rows], family = binomial())
  c(fit$coefficients, diag(chol2inv(fit$R)))
}
b <- boot(births, refit, 40000)
limits <- lapply(1:3, function(j) {
  ci <- boot.ci(b, index = c(j, j + 3), type = c("perc", "basic", "stud", "bca"), L = empinf(b, index = j, type = "jack"))
  sapply(ci[c("percent", "basic", "student", "bca")], function(x) x[4:5])
})
methods <- setNames(lapply(1:4, function(m) t(sapply(limits, function(x) x[, m]))), c("percentile", "basic", "studentized", "bca"))
jsonlite::write_json(c(list(se = apply(b$t[, 1:3], 2, sd)), methods), "boot.json", digits = 7)
