# Writes table.csv and matrices.tsv. Run it in this folder: Rscript matrices.R
# A line holds a formula, its rows, its column names, and each column's sum of X[i] * sin(i).
library(splines)
invisible(Sys.setlocale("LC_COLLATE", "C"))
set.seed(4)
mix <- function(...) sample(rep_len(c(...), 36))
d <- data.frame(
  y = round(rnorm(36), 2), x = round(rnorm(36), 2), z = round(runif(36, 0.5, 9), 2),
  m = replace(round(rnorm(36), 1), c(3, 17, 30), NA), n = mix(1L, 2L, 3L, 5L, 10L),
  a = mix("p", "q", "r"), g = mix("A", "b", "C", "b", NA), l = mix(TRUE, FALSE),
  b = factor(mix("u", "v"), c("v", "u")),
  o = ordered(mix("lo", "mid", "hi"), c("lo", "unused", "mid", "hi")),
  t = as.POSIXct("2023-12-25", "UTC") + sample(36) * 1234560
)
d <- d[order(d$a, d$n), ]  # so that small blocks each see few levels
write.csv(transform(d, t = format(t, "%F %T")), "table.csv", row.names = FALSE, quote = FALSE, na = "")

# What R spells otherwise, or lacks.
F <- as.factor; avg <- mean; stddev <- sd; variance <- var
signum <- sign; ceil <- ceiling; rint <- round
cbrt <- function(x) sign(x) * abs(x)^(1 / 3)
toDegrees <- function(x) x * 180 / pi
toRadians <- function(x) x * pi / 180
moment <- function(x, k) mean((x - mean(x))^k) / mean((x - mean(x))^2)^(k / 2)
skewness <- function(x) moment(x, 3)
kurtosis <- function(x) moment(x, 4) - 3
part <- function(code) function(t) as.numeric(format(t, code))
year <- part("%Y"); month <- part("%m"); day <- part("%d"); yday <- part("%j")
weekday <- part("%u"); hour <- part("%H"); minute <- part("%M")
quarter <- function(t) ceiling(month(t) / 3)
days <- function(t) as.numeric(t) / 86400
bands <- function(x, n) cut(x, c(-Inf, quantile(x, 1:(n - 1) / n), Inf))
pool <- function(x, min) {
  kept <- names(which(table(x) >= min))
  factor(ifelse(x %in% kept | is.na(x), x, "Other"), c(kept, "Other"))
}

terms <- r"[1; a * x; x:a + z; 0 + a * b; 0 + x + a:b; a:b; a:x + a:b; a / b / l; (a + b) / x
  a / (x + z); x + b %in% a; (a + b + x)^2 - a:b; (b + l + x)^3; l * o - 1; x - (1 + z); -1 + x + 1
  -x + z; x - 0; b:poly(z, 2) + b; g * m; (x > 0) + !l; x:y + a; x + offset(z); C(b, sum) * o]"
variables <- r"[factor(n); as.factor(n / 3); F(l); factor(a, levels = c("r", "p")); ordered(n)
  factor(a, labels = c("X", "X", "Z")); as.ordered(a); factor(o, ordered = FALSE); addNA(g); addNA(o)
  relevel(b, "u"); relevel(factor(n), 3); relevel(factor(n), "5"); interaction(a, b, sep = "_")
  C(factor(a), contr.helmert); C(factor(n), poly); C(factor(a), SAS); C(factor(n), sum)
  C(factor(a), contr.treatment, base = 2); as.character(n); pool(g, 10); bands(z, 3)
  cut(x, 3); cut(z * 1000, 4, dig.lab = 5); cut(z, c(2, 5, 8), right = FALSE); cut(z, c(0, 3, Inf))
  cut(n, c(1, 3, 10), include.lowest = TRUE); cut(z, seq(0, 10, by = 2.5)); cut(z, quantile(z))
  cut(z, 3, labels = FALSE); cut(z, 2, labels = c("s", "b")); cut(z, 3, ordered_result = TRUE)
  poly(x, 3); poly(z, 2, raw = TRUE); poly(scale(x), 1); bs(z, df = 5); bs(m, 4, degree = 2)
  bs(z, knots = 3, Boundary.knots = c(2, 7)); ns(z, 3, intercept = TRUE); ns(z, knots = c(5, 2))
  ns(z, 3, Boundary.knots = c(2, 7)); ns(m); scale(m); scale(x, FALSE); scale(x, 1, 2)
  scale(x, scale = FALSE); cbind(x, u = log(z)); is.na(g); ifelse(l, a, "none"); ifelse(m > 0, 1, NA)
  ifelse(is.na(m), 0, m); ifelse(x > 0, log(x), 0); ifelse(l, TRUE, x > 0)
  as.numeric(o); as.numeric(l); as.double(factor(n)); as.integer(x * 3); as.integer(b)
  as.numeric(as.character(factor(n))); as.numeric(relevel(b, "u")); as.numeric(addNA(o))
  I(a %in% c("p", "q")); I(n %in% 1:3); I(g %in% c("A", NA)); I(o > "lo"); I(o <= "mid"); I(a != "p")
  I(n == "2"); I(l & m >= 0); I(l | m < 0); I(!x > 0 & l); I(-x^2); I(2^-x); I(x**2); I(+x - -1)
  I(x %% 2); I(z %% -0.3); I(n %/% 0.1); I(pi * x); I(x * 1e5 + 0.0001 + 0x10); I(l + l)
  abs(x); sign(x); signum(x); sqrt(z); cbrt(x); exp(x); expm1(x); log(z); log(z, 2); log(z, base = 3)
  log2(z); log10(z); log1p(z); plogis(x); qlogis(z / 10); floor(x); ceiling(x); ceil(x); trunc(x)
  rint(n / 2); round(n / 2); round(x, 1); round(z * 10, -1); pmin(x, 0); pmax(x, m, na.rm = TRUE)
  sin(x); cos(x); tan(x); asin(z / 10); acos(z / 10); atan(x); atan2(x, z); sinh(x); cosh(x); tanh(x)
  asinh(x); acosh(n); atanh(z / 10); toDegrees(x); toRadians(x)
  I(x - mean(m, na.rm = TRUE)); I(x / avg(z)); I(x / sum(z)); I(x - min(x)); I(x / max(abs(x)))
  I(x / sd(x)); I(x / stddev(x)); I(x / var(x)); I(x / variance(x)); I(x * skewness(z))
  I(x * kurtosis(z)); I(x - median(z)); I(x - quantile(z, 0.3)); I(x / mean(abs(x - mean(x))))
  bs(z, Boundary.knots = range(z * n)); year(t); quarter(t); month(t); day(t); yday(t); weekday(t)
  hour(t); minute(t); days(t)]"

answer <- function(right) {
  frame <- model.frame(as.formula(paste("y ~", right)), d, drop.unused.levels = TRUE)
  X <- model.matrix(terms(frame), frame)
  sums <- sprintf("%.12g", colSums(X * sin(seq_len(nrow(X)))))
  paste(right, nrow(X), paste(colnames(X), collapse = ";"), paste(sums, collapse = " "), sep = "\t")
}
cases <- trimws(unlist(strsplit(c(terms, variables), "[;\n]")))
writeLines(suppressWarnings(vapply(cases, answer, "")), "matrices.tsv")
