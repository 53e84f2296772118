# Writes beyond_glm.csv, a seeded table, and beyond_glm.json, R's k-means, negative binomial,
# multinomial and penalised fits on it. Run it in this folder. Needs jsonlite, MASS, nnet and glmnet.

set.seed(8)
n <- 120
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 0, 9), 1), a = sample(c("p", "q", "r"), n, TRUE),
  w = sample(1:4, n, TRUE), o = round(runif(n), 2), fold = rep_len(1:4, n)
)
eta <- 0.7 * d$x + 0.6 * (d$a == "q")
d$y <- round(3 * eta + rnorm(n, 0, 2), 2)
d$event <- rbinom(n, 1, plogis(1.5 * eta))
d$count <- rnbinom(n, 2, mu = exp(1 + eta))
d$size <- round(rgamma(n, 4, 4 / exp(eta)), 2)
d$kind <- c("A", "B", "C")[max.col(cbind(0, 2 * eta, d$z / 4 - 1) - log(rexp(3 * n)))]
write.csv(d, "beyond_glm.csv", row.names = FALSE, quote = FALSE)

weights_of <- function(name) if (is.null(name)) rep(1, n) else d[[name]]
rows <- function(matrix) unname(as.matrix(matrix))

clusters <- function(k) {
  points <- model.matrix(~ 0 + x + z + a, d)
  fit <- kmeans(points, points[1:k, ], iter.max = 100, algorithm = "Lloyd")
  list(k = k, centers = rows(fit$centers), sizes = fit$size, inertias = fit$withinss, total = fit$totss)
}

negative_binomial <- function(formula, weights = NULL, link = "log") {
  d$prior <- weights_of(weights)
  control <- glm.control(1e-13, 200)
  arguments <- list(as.formula(formula), d, weights = quote(prior), link = link, control = control)
  fit <- do.call(MASS::glm.nb, arguments)
  list(
    formula = formula, options = list(weights = weights, link = link), coef = unname(coef(fit)),
    std_err = unname(sqrt(diag(vcov(fit)))), theta = fit$theta, deviance = fit$deviance,
    null_deviance = fit$null.deviance, aic = fit$aic
  )
}

multinomial <- function(formula, weights = NULL) {
  d$prior <- weights_of(weights)
  fit <- nnet::multinom(
    as.formula(formula), d, prior, Hess = TRUE, reltol = 1e-16, maxit = 1000, trace = FALSE
  )
  list(
    formula = formula, options = list(weights = weights), coef = rows(t(coef(fit))),
    std_err = sqrt(unname(diag(vcov(fit)))), deviance = fit$deviance, aic = fit$AIC
  )
}

# By name, glmnet's gaussian family also scales the response, which changes the ridge part.
families <- list(
  gaussian = gaussian(), binomial = "binomial", poisson = "poisson", gamma = Gamma("log"),
  multinomial = "multinomial"
)
glmnet::glmnet.control(epsnr = 1e-14, mxitnr = 1000, fdev = 0)
penalties <- c(0.2, 0.05, 0.005)

penalised <- function(formula, family, l1_ratio, weights = NULL, standardize = TRUE) {
  frame <- model.frame(as.formula(formula), d)
  x <- model.matrix(terms(frame), frame)
  intercept <- colnames(x)[1] == "(Intercept)"
  arguments <- list(
    x[, colnames(x) != "(Intercept)"], model.response(frame), family = families[[family]],
    weights = weights_of(weights), offset = model.offset(frame), alpha = l1_ratio,
    standardize = standardize, intercept = intercept, thresh = 1e-20, maxit = 1e7
  )
  found <- do.call(glmnet::cv.glmnet, c(arguments, list(lambda = penalties, foldid = d$fold)))
  coefficients <- coef(found$glmnet.fit)
  if (is.list(coefficients)) coefficients <- do.call(rbind, coefficients)
  options <- list(family = family, l1_ratio = l1_ratio, weights = weights, standardize = standardize)
  if (family == "gamma") options$link <- "log"
  list(
    formula = formula, options = options, penalties = penalties,
    coef = rows(t(as.matrix(coefficients)[if (intercept) TRUE else -1, ])),
    largest = do.call(glmnet::glmnet, c(arguments, nlambda = 5))$lambda[1],
    held_out = found$cvm, std_err = found$cvsd, best = found$lambda.min, simplest = found$lambda.1se
  )
}

answers <- list(
  kmeans = lapply(c(2, 5), clusters),
  negative_binomial = list(
    negative_binomial("count ~ x + a"),
    negative_binomial("count ~ x * a + offset(o)", "w"),
    negative_binomial("count ~ 0 + x + z"),
    negative_binomial("count ~ a + z", link = "sqrt")
  ),
  multinomial = list(
    multinomial("kind ~ x + z + a"),
    multinomial("kind ~ x * a", "w"),
    multinomial("kind ~ 0 + x + z")
  ),
  penalised = list(
    penalised("y ~ x * a + z", "gaussian", 1),
    penalised("y ~ x * a + z", "gaussian", 0.5, "w"),
    penalised("y ~ x + z + a + offset(o)", "gaussian", 0),
    penalised("y ~ 0 + x + z + a", "gaussian", 1),
    penalised("event ~ x * a + z", "binomial", 1, "w"),
    penalised("event ~ x + z + a", "binomial", 0.3, standardize = FALSE),
    penalised("event ~ 0 + x + z", "binomial", 0.5),
    penalised("count ~ x + z + a + offset(o)", "poisson", 1, "w"),
    penalised("size ~ x + z + a", "gamma", 0.5),
    penalised("kind ~ x + z + a", "multinomial", 1),
    penalised("kind ~ x + z + a", "multinomial", 0.5, "w")
  )
)
json <- jsonlite::toJSON(answers, auto_unbox = TRUE, digits = I(9), null = "null")
writeLines(gsub('(\\{"(formula|k)")', "\n\\1", json), "beyond_glm.json")
