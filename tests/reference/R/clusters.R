# CR2 and Satterthwaite's degrees of freedom, from their definition. Gaussian
# answers are checked against estimatr.

converged_glm <- function(case, p) {
  family <- make_family(case)
  rough <- suppressWarnings(glm.fit(p$X, p$y, p$w / mean(p$w), offset = p$offset, family = family,
                                    control = glm.control(1e-11, 200)))
  beta <- unname(newton(coef(rough), function(b) derivatives(p, family, b)))
  c(derivatives(p, family, beta), list(beta = beta, family = family, eta = drop(p$X %*% beta) + p$offset))
}

cr2 <- function(case) {
  data <- used_rows(case)
  p <- problem(case, case$formula, data)
  m <- converged_glm(case, p)
  v <- m$family$variance(m$mu) / p$w
  D <- p$X * m$family$mu.eta(m$eta)
  M <- inverse(m$expected)
  residual_cov <- diag(v) - D %*% M %*% t(D)
  members <- split(seq_along(v), data[[case$cluster]])
  # Column j of a cluster's matrix takes its residuals to its share of coefficient j.
  loadings <- lapply(members, function(i) {
    root <- outer(sqrt(v[i]), sqrt(v[i]))
    e <- eigen(root * residual_cov[i, i], symmetric = TRUE)
    power <- ifelse(e$values > 1e-10 * e$values[1], 1 / sqrt(abs(e$values)), 0)
    (root * (e$vectors %*% (power * t(e$vectors)))) %*% (D[i, , drop = FALSE] / v[i]) %*% M
  })
  se <- sqrt(rowSums(mapply(function(L, i) crossprod(L, (p$y - m$mu)[i]), loadings, members)^2))
  df <- sapply(seq_along(se), function(j) {
    G <- mapply(function(L, i) replace(0 * v, i, L[, j]), loadings, members)
    S <- crossprod(G, residual_cov %*% G)
    sum(diag(S))^2 / sum(S^2)
  })
  gap <- if (case$family == "gaussian") {
    fit <- do.call(estimatr::lm_robust, list(as.formula(r_formula(case)), data, clusters = as.name(case$cluster), se_type = "CR2"))
    signif(must_agree(c(fit$std.error, fit$df), c(se, df), 1e-7), 2)
  }
  list(r_formula = r_formula(case), terms = arr(p$terms), expected = list(
    coef = arr(m$beta), se = arr(se), df = arr(df), p = arr(2 * pt(-abs(m$beta / se), df)),
    n_used = length(v), n_clusters = length(members), package_gap = gap))
}
