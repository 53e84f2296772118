# Writes the expected values for test_distribution_values.py: Rscript distributions.R
# Each line holds a call, values of x, and R's results.
options(warn = -1)

line <- function(call, x) {
  want <- eval(str2lang(call), list(x = x))
  paste(call, paste(sprintf("%.17g", x), collapse = " "),
        paste(sprintf("%.13g", want), collapse = " "), sep = "\t")
}

# The two laws that R lacks, from laws that it has. A triangle is two halves of beta(2, 1).
dpareto <- function(x, scale, shape, log = FALSE) {
  logs <- ifelse(x < scale, -Inf, dexp(base::log(x / scale), shape, log = TRUE) - base::log(x))
  if (log) logs else exp(logs)
}
ppareto <- function(q, scale, shape, ...) pexp(log(pmax(q, 0) / scale), shape, ...)
qpareto <- function(p, scale, shape, ...) scale * exp(qexp(p, shape, ...))
dtriangular <- function(x, a, b, c) {
  ifelse(x < b, dbeta((x - a) / (b - a), 2, 1), dbeta((c - x) / (c - b), 2, 1)) / (c - a)
}
ptriangular <- function(q, a, b, c, lower.tail = TRUE) {
  ((b - a) * pbeta((q - a) / (b - a), 2, 1, lower.tail = lower.tail) +
    (c - b) * pbeta((c - q) / (c - b), 2, 1, lower.tail = !lower.tail)) / (c - a)
}

law <- function(name, parameters, x, p = c(0, 1e-300, 1e-40, 0.02, 0.45, 0.83, 1 - 1e-7, 1)) {
  call <- function(kind, flags = "") sprintf("%s%s(x, %s%s)", kind, name, parameters, flags)
  upper <- ", lower.tail = FALSE"
  c(line(call("d"), x), line(call("d", ", log = TRUE"), x),
    line(call("p"), x), line(call("p", upper), x),
    line(call("p", ", log.p = TRUE"), x), line(call("p", paste0(upper, ", log.p = TRUE")), x),
    line(call("q"), p), line(call("q", upper), p),
    line(call("q", ", log.p = TRUE"), log(p)),
    line(call("q", paste0(upper, ", log.p = TRUE")), log(p)))
}

# R's own qf, qhyper and qt lose digits in the far tails, where the tests invert p instead.
body <- c(0, 0.02, 0.45, 0.83, 1)
writeLines(c(
  law("beta", "shape1 = 2, shape2 = 6", c(-1, 0, 1e-140, 0.3, 1 - 1e-12, 1, 2)),
  law("beta", "0.5, 1", c(0, 1e-200, 0.6, 1), body),
  law("beta", "30000, 70000", c(0.26, 0.299, 0.34)),
  law("binom", "size = 17, prob = 0.35", c(-1, 0, 2.5, 3 - 1e-12, 16, 17, 18)),
  law("binom", "314, 0.93", c(31, 250, 313)),
  law("binom", "1e9, 1e-8", c(0, 10, 200)),
  law("binom", "4e6, 0.25", c(970000, 1000100, 1030000)),
  law("binom", "4, 0", c(0, 1)), law("binom", "4, 1", c(3, 4)),
  law("cauchy", "location = 2, scale = 3", c(-Inf, -1e120, 0, 2, 1e15, Inf)),
  law("chisq", "df = 5", c(-1, 0, 1e-100, 4, 1300)),
  law("exp", "rate = 0.4", c(-1, 0, 1e-300, 2, 5000, Inf)),
  law("f", "df1 = 3, df2 = 9", c(-1, 0, 1e-150, 1.2, 1e50), body),
  law("f", "2, 50000", c(0, 0.7, 300), body),
  law("gamma", "shape = 0.7, rate = 4", c(-1, 0, 1e-250, 0.2, 160), c(1e-200, body)),
  law("gamma", "1e-9, scale = 2", c(1e-20, 1, 90), c(0, 1)),
  law("gamma", "5e6", c(4.93e6, 4.989e6, 5e6, 5.07e6)),
  law("geom", "prob = 0.15", c(-1, 0, 0.5, 7, 9000)), law("geom", "1", c(0, 1), c(0.3, 0.9)),
  law("hyper", "m = 12, n = 5, k = 9", c(3, 4, 6, 6.5, 9, 10), body[-1]),
  law("hyper", "m = 40000, n = 60000, k = 20000", c(6000, 7990, 8100, 10000), body[-1]),
  line("dhyper(x, m = 3, n = 1e10, k = 50)", 0:3), line("qhyper(x, m = 12, n = 5, k = 9)", 0),
  line("phyper(x, m = 3, n = 1e10, k = 50, lower.tail = FALSE)", 0:3),
  law("lnorm", "meanlog = 1, sdlog = 0.6", c(-1, 0, 1e-30, 2, 1e9)),
  law("norm", "mean = -2, sd = 3", c(-Inf, -900, -110, 0, 25, 108, Inf)),
  law("pareto", "scale = 3, shape = 2.5", c(-1, 3, 3.001, 8, 1e100)),
  law("pois", "lambda = 6.5", c(-1, 0, 1.5, 6, 200)),
  law("pois", "2e6", c(1.96e6, 2e6, 2.007e6, 2.04e6)),
  law("t", "df = 4", c(-1e70, -2, 0, 1e-9, 30), c(1e-100, 0.4999, body)),
  law("t", "1", c(-1e200, -1e-8, 3, 1e120)), law("t", "Inf", c(-30, 1)),
  law("unif", "min = 0, max = 5", c(-1, 0, 1e-3, 2, 5, 6), body),
  law("weibull", "shape = 2.5, scale = 7", c(-1, 0, 1e-100, 6, 400)),
  unlist(lapply(c("dtriangular(x, 0, 1, 5)", "ptriangular(x, 0, 1, 5)",
                  "ptriangular(x, 0, 1, 5, lower.tail = FALSE)"),
                line, c(-1, 0, 1e-100, 0.4, 1, 3, 5 - 2^-40, 5, 6))),
  unlist(lapply(paste0(outer(c("d", "p", "q"), c("cauchy", "exp", "lnorm", "norm", "unif"), paste0),
                       "(x)"), line, c(0.2, 0.7))),
  line("pweibull(x, 2)", 0.7), line("qbinom(x, 5, 0.5)", c(1, 6, 16, 26, 31) / 32),
  line("qnorm(x, log.p = TRUE)", c(-1e5, -1e-300, 1)), line("qpois(x, 2)", c(-0.1, 1.1))
), "distributions.tsv")

edges <- c(-170.5, -3, -2.25, -1, -1e-9, 0, 1e-100, 0.5, 1, 6, 170, 172, 1e15, Inf, NaN)
tops <- c(-7, -2.5, 0, 0.5, 3, 4.5, 0.1 * 30, 50, 1e4, 1e12, NaN)
writeLines(c(
  unlist(lapply(c("gamma(x)", "lgamma(x)", "digamma(x)", "trigamma(x)", "factorial(x)"), line, edges)),
  line("lfactorial(x)", edges[-5]),
  unlist(lapply(outer(c("beta", "lbeta"), c(0, 1e-8, 1, 2.5, 60, 1e9), sprintf, fmt = "%s(x, %s)"),
                line, c(-1, 0, 1e-100, 0.5, 49, 51, 9e5, 1e15, Inf, NaN))),
  unlist(lapply(outer(c("choose", "lchoose"), c(-1, 0, 1, 2.6, 8, 25, 41), sprintf, fmt = "%s(x, %s)"),
                line, tops))
), "special.tsv")
