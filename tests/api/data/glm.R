# Writes glm.csv, a seeded table, and glm.jsonl, R's fits on it. Run it in this folder.
# Needs jsonlite and statmod.

set.seed(5)
n <- 90
d <- data.frame(
  x = round(runif(n), 2), z = round(rnorm(n), 2), a = sample(c("p", "q", "r"), n, TRUE),
  b = sample(c("u", "v"), n, TRUE), w = sample(1:4, n, TRUE), w0 = sample(0:3, n, TRUE),
  o = round(runif(n, 0, 0.1), 2), year = sample(1995:2024, n, TRUE), town = sample(0:11, n, TRUE)
)
mu <- 3 + 2 * d$x + (d$a == "q")
d$size <- round(rgamma(n, 8, 8 / mu), 2)
d$count <- rpois(n, mu)
d$amount <- d$size * (d$count > 2)
d$event <- rbinom(n, 1, mu / 11)
d$wins <- rbinom(n, d$count + 1, mu / 11)
d$losses <- d$count + 1 - d$wins
d$stamp <- 1.7e9 + round(86400 * runif(n))
d$county <- LETTERS[d$town %/% 4 + 1]
d$town <- letters[d$town + 1]
write.csv(d, "glm.csv", row.names = FALSE, quote = FALSE)

r_family <- function(family, link, power) {
  if (family == "tweedie") {
    return(statmod::tweedie(power, if (identical(link, "identity")) 1 else 0))
  }
  make <- get(switch(family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", family))
  if (is.null(link)) make() else make(link = make.link(link))
}

out <- file("glm.jsonl", "w")
ask <- function(formula, family, link = NULL, weights = NULL, power = NULL) {
  d$prior <- if (is.null(weights)) 1 else d[[weights]]
  # With the log link, R's own start gives probabilities above 1.
  start <- if (family == "binomial" && identical(link, "log")) c(-1, 0, 0, 0)
  model <- glm(as.formula(formula), r_family(family, link, power), d, prior, start = start)
  # glm ties its test for aliasing to its tolerance, so polish on the columns that it kept.
  coef <- std_err <- coef(model)
  kept <- !is.na(coef)
  y <- model.response(model.frame(model))
  tight <- model
  for (step in seq_len(if (any(kept)) 60 else 0)) {
    tight <- suppressWarnings(glm.fit(
      model.matrix(model)[, kept, drop = FALSE], y, d$prior, start = coef[kept],
      offset = model$offset, family = model$family, control = list(maxit = 1)
    ))
    coef[kept] <- tight$coefficients
  }
  summary <- suppressWarnings(summary.glm(tight))
  std_err[kept] <- summary$coefficients[, 2]
  answer <- list(
    formula = formula,
    options = Filter(length, list(family = family, link = link, weights = weights, power = power)),
    coef = I(unname(coef)), std_err = I(unname(std_err)), deviance = tight$deviance,
    null_deviance = model$null.deviance, aic = tight$aic, df_residual = tight$df.residual,
    df_null = model$df.null, dispersion = summary$dispersion, fitted = unname(tight$fitted.values[1:2])
  )
  writeLines(jsonlite::toJSON(answer, digits = I(10), auto_unbox = TRUE, na = "null"), out)
}

each_link <- function(response, family, links, ...) {
  for (link in links) ask(paste(response, "~ x + a"), family, link, ...)
  ask(paste(response, "~ x + b + offset(o / 5)"), family, weights = "w", ...)
  ask(paste(response, "~ 0 + b + x"), family, weights = "w0", ...)
}
each_link("size", "gaussian", c("identity", "log", "inverse"))
each_link("event", "binomial", c("logit", "probit", "cauchit", "cloglog", "log"))
each_link("cbind(wins, losses)", "binomial", c("logit", "identity"))
each_link("cbind(wins, losses)", "quasibinomial", "probit")
each_link("count", "poisson", c("log", "sqrt", "identity"))
each_link("count", "quasipoisson", "log")
each_link("size", "gamma", c("inverse", "log", "identity"))
each_link("size", "inverse_gaussian", c("1/mu^2", "inverse", "log", "identity"))
each_link("amount", "tweedie", "log", power = 1.4)
for (power in c(0, 1, 2, 3.5)) ask("size ~ x", "tweedie", "identity", power = power)

# Few columns, or none.
ask("count ~ 1", "poisson")
ask("count ~ 0 + offset(log(size))", "poisson")
ask("count ~ 0 + x + offset(log(size)) + offset(o)", "poisson")
ask("event ~ 0", "binomial")
ask("size ~ 0", "gaussian")
ask("cbind(wins, w0) ~ x", "binomial") # some rows have no trials

for (case in list(c("size", "gaussian"), c("count", "poisson"))) {
  for (right in c(
    "a * b * x",
    # Ill conditioned.
    "year + I(year^2) + I(year^3)", "a * stamp", "b * (year + I(year^2))", "x + I(x + z / 1e6)",
    # Aliased.
    "x + I(2 * x) + z + I(x - z)", "I(0 * x) + I(0 * x + 7) + x", "0 + I(0 * x + 7) + a",
    "year + I(year - 2000) + z", "county + town + x", "town + county", "a:b"
  )) ask(paste(case[1], "~", right), case[2])
}
close(out)
