# Writes inference.csv, a seeded table, and inference.jsonl, R's answers on it. Run it in this
# folder. Needs jsonlite, MASS and sandwich.

library(sandwich)
set.seed(8)
n <- 120
d <- data.frame(
  x = round(runif(n), 2), z = round(rnorm(n), 2), a = sample(c("p", "q", "r"), n, TRUE),
  b = sample(c("u", "v"), n, TRUE), w = sample(1:4, n, TRUE), years = sample(1:8, n, TRUE) / 4,
  firm = sample(letters[1:15], n, TRUE), year = sample(2011:2020, n, TRUE)
)
mu <- exp(0.8 + 0.7 * d$x + 0.4 * (d$a == "q") - 0.3 * (d$b == "v"))
d$size <- round(rgamma(n, 6, 6 / mu), 2)
d$count <- rnbinom(n, 3, mu = mu * d$years)
d$event <- rbinom(n, 1, mu / 8)
d$wins <- rbinom(n, d$w + 3, mu / 8)
d$losses <- d$w + 3 - d$wins
d$class <- as.character(cut(d$size, c(0, 2.5, 4, Inf), c("c1", "c2", "c3")))
d$z[c(3, 40, 77)] <- NA
d$twice <- 2 * d$x
write.csv(d, "inference.csv", row.names = FALSE, quote = FALSE, na = "")

answers <- file("inference.jsonl", "w")
keep <- function(name, value) {
  value <- if (is.null(dim(value))) unname(value) else unname(as.matrix(value))
  json <- jsonlite::toJSON(list(name, value), digits = I(9), auto_unbox = TRUE, na = "null")
  writeLines(json, answers)
}
tight <- glm.control(1e-14, 200)
# A second fit starts at the optimum, so that its weights are not those of the step before.
exact <- function(formula, family, data = d, ...) {
  how <- list(formula, family, data, control = tight, na.action = na.exclude, ...)
  do.call(glm, c(how, list(start = coef(do.call(glm, how)))))
}

models <- list(
  linear = exact(size ~ a * x + z, gaussian, weights = d$w),
  poisson = exact(count ~ a * b + z + offset(log(years)), poisson),
  probit = exact(event ~ a + x + z, binomial("probit")),
  grouped = exact(cbind(wins, losses) ~ b + x + z, binomial),
  gamma = exact(size ~ a + poly(x, 2) + z, Gamma, weights = d$w)
)
for (name in names(models)) {
  m <- models[[name]]
  of <- function(what, value) keep(paste(name, what), value)
  is_fixed <- m$family$family %in% c("poisson", "binomial")
  quantile <- if (is_fixed) qnorm(0.95) else qt(0.95, m$df.residual)
  table <- coef(summary(m))
  of("table", cbind(table, table[, 1] + outer(table[, 2], c(-1, 1) * quantile)))
  of("covariance", vcov(m)[2, ])
  for (type in paste0("HC", 0:3)) of(type, sqrt(diag(vcovHC(m, type))))
  of("HC3 covariance", vcovHC(m, "HC3")[2, ])
  used <- d[!is.na(d$z), ]
  omitting <- m
  class(omitting$na.action) <- "omit"
  for (type in c("HC0", "HC1")) {
    of(paste("firm", type), sqrt(diag(vcovCL(omitting, used$firm, type))))
  }
  of("two ways", vcovCL(omitting, used[c("firm", "year")], "HC1")[2, ])
  on <- function(type) predict(m, d[1:4, ], type, se.fit = TRUE)
  link <- on("link")
  ends <- m$family$linkinv(link$fit + outer(link$se.fit, c(-1, 1) * quantile))
  of("interval", cbind(on("response")$fit, on("response")$se.fit, t(apply(ends, 1, range))))
  of("link", cbind(link$fit, link$se.fit))
  for (type in c("deviance", "pearson", "working", "response")) of(type, residuals(m, type)[1:6])
  of("overdispersion", sum(residuals(omitting, "pearson")^2) / m$df.residual)
  of("drop1", suppressWarnings(drop1(omitting, test = if (is_fixed) "LRT" else "F")))
}

m <- lm(size ~ a * x + z, d, weights = w)
keep("observation", predict(m, d[1:4, ], interval = "prediction", weights = d$w[1:4]))
keep("lm by firm", sqrt(diag(vcovCL(m, ~firm))))
keep("aliased HC2", sqrt(diag(vcovHC(lm(size ~ x + twice + a, d), "HC2"))))
keep("firm effects", vcovHC(exact(count ~ x + firm + b, poisson), "HC3")[c(1, 2, 5), ])
m <- exact(count ~ x + firm + b, poisson)
keep("firm effects by year", sqrt(diag(vcovCL(m, d$year))))
keep("firm effects plain", sqrt(diag(vcov(m))))
# The top coefficient is the same about any origin, and R is only accurate about a near one.
keep("cubic", sqrt(vcovHC(lm(size ~ firm + poly(year - 2015, 3, raw = TRUE), d), "HC1")[18, 18]))

keep("anova poisson", anova(
  exact(count ~ 1, poisson), exact(count ~ a, poisson), exact(count ~ a * b, poisson),
  test = "Chisq"
))
keep("anova gamma", anova(exact(size ~ a + x, Gamma), exact(size ~ x, Gamma), test = "F"))
negbin <- function(formula) MASS::glm.nb(formula, d, control = glm.control(1e-12, 100))
keep("anova negbin", unlist(anova(negbin(count ~ x), negbin(count ~ x + a))[2, 6:8]))
keep("drop1 negbin", drop1(negbin(count ~ x + a), test = "LRT"))
keep("drop1 no intercept", drop1(exact(count ~ 0 + a + b, poisson), test = "LRT"))
keep("drop1 aliased", drop1(glm(count ~ x + twice + a, poisson, d), test = "LRT"))
keep("drop1 firm", drop1(m, test = "LRT"))

wald <- function(m) exp(cbind(coef(m), confint.default(m)))
keep("relativities", wald(exact(count ~ a * b + a * x, poisson)))
keep("relativities nested", wald(exact(count ~ a / b, poisson)))
keep("relativities no intercept", wald(exact(count ~ 0 + a + b, poisson)))

# A multinomial is a Poisson model of each row's classes, with an effect for the row.
long <- merge(cbind(d, row = factor(1:n)), data.frame(k = c("c1", "c2", "c3")))
long <- transform(long, y = as.numeric(class == k), k2 = (k == "c2") + 0, k3 = (k == "c3") + 0)
classes <- function(terms) {
  exact(as.formula(sprintf("y ~ 0 + row + k2 + k3 + (k2 + k3):(%s)", terms)), poisson, long)
}
long$v <- as.numeric(long$b == "v")
m <- classes("x + v")
keep("classes table", coef(summary(m))[c("k2", "k2:x", "k2:v", "k3", "k3:x", "k3:v"), ])
keep("classes deviances", c(deviance(m), deviance(classes("v")), deviance(classes("x"))))
keep("classes p", anova(classes("x"), m, test = "Chisq")[2, 5])
close(answers)
