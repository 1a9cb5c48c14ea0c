# Values from R on the bundled heart cohort, for the tests. From the repository's root: Rscript tests/reference/make.R
packages <- c("rms", "Hmisc", "glmnet", "gbm", "gam", "metafor", "jsonlite")
suppressMessages(for (p in packages) library(p, character.only = TRUE))

columns <- c("age", "sex", "cp", "trestbps", "thalch", "exang", "oldpeak", "num")
heart <- na.omit(read.csv("src/cohortbench/demo/heart.csv", stringsAsFactors = TRUE)[columns])
heart <- transform(heart[heart$trestbps > 0, ], disease = as.numeric(num > 0))
X <- model.matrix(~ age + sex + cp + trestbps + exang + oldpeak, heart)[, -1]
weights <- 0.25 + (seq_len(nrow(X)) %% 7) / 3
offset <- sin(seq_len(nrow(X))) / 2
shown <- seq(1, nrow(X), by = 20)
outcomes <- list(continuous = heart$thalch, binary = heart$disease)

knot_cases <- list(
  few_rows = 1:50, pile_at_top = c(1:150, rep(151, 50)), pile_at_bottom = c(rep(0, 60), 1:140),
  both_piles = c(rep(0, 40), 1:120, rep(121, 40)), few_values = rep(1:6, 20),
  pile_inside = c(1:60, rep(61, 120), 62:81), small_pile = c(rep(0, 30), 1:60))
knots <- lapply(knot_cases, function(x) list(x = x, knots = lapply(setNames(3:7, 3:7), function(k)
  suppressWarnings(rcspline.eval(x, nk = k, knots.only = TRUE)))))

weighted <- function(kind, alpha, lambda) {
  family <- if (kind == "binary") "binomial" else "gaussian"
  fit <- glmnet(X, outcomes[[kind]], family, weights = weights, offset = offset, alpha = alpha, lambda = lambda, thresh = 1e-16)
  list(penalty = lambda, predictions = c(predict(fit, X[shown, ], newoffset = offset[shown], type = "response")))
}
unbagged <- function(kind) {
  fit <- gbm.fit(X, outcomes[[kind]], distribution = if (kind == "binary") "bernoulli" else "gaussian", n.trees = 40,
                 interaction.depth = 4, shrinkage = 0.1, bag.fraction = 1, verbose = FALSE)
  predict(fit, X[shown, ], n.trees = 40, type = "response")
}
family_of <- function(kind) if (kind == "binary") binomial() else gaussian()
wald <- function(kind) {
  fit <- glm(y ~ sex * oldpeak + cp + rcs(age, c(40, 55, 65)), family_of(kind), cbind(heart, y = outcomes[[kind]]), epsilon = 1e-14)
  margin <- sqrt(diag(vcov(fit))) * if (kind == "binary") qnorm(0.975) else qt(0.975, fit$df.residual)
  unname(cbind(coef(fit), coef(fit) - margin, coef(fit) + margin))
}
additive <- function(kind) unname(fitted(gam(y ~ s(age, 4) + s(oldpeak, 4), family_of(kind), cbind(heart, y = outcomes[[kind]])))[shown])
pooled <- function(estimates, errors) {
  fit <- rma(qlogis(estimates), sei = errors / (estimates * (1 - estimates)), test = "adhoc", control = list(threshold = 1e-12))
  limits <- predict(fit, transf = plogis, pi.type = "riley")
  list(estimates = estimates, errors = errors, tau = sqrt(fit$tau2), pooled = with(limits, c(pred, ci.lb, ci.ub, pi.lb, pi.ub)))
}
calibration <- function(p) as.list(val.prob(p, heart$disease, pl = FALSE)[c("C (ROC)", "R2", "Brier", "Slope", "Eavg", "E90", "Emax")])

labelled <- function(values, labels, ...) structure(values, labels = labels, ..., class = c("haven_labelled", "vctrs_vctr", "double"))
imported <- data.frame(seen = as.Date(c("2020-02-03", NA, "2021-12-31")), flag = c(TRUE, NA, FALSE))
imported$sex <- labelled(c(1, 2, NA), c(male = 1, female = 2))
imported$chol <- labelled(c(210, 9999, 180), c(lost = 9999), na_values = 9999)
saveRDS(imported, "tests/reference/labelled.rds")

write_json(list(
  versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE),
  knots = knots,
  basis = rcspline.eval(c(0, 3, 7.5, 12, 30), knots = c(1, 4, 9, 20)),
  weighted = list(
    continuous = list(lasso = weighted("continuous", 1, 0.8), ridge = weighted("continuous", 0, 5)),
    binary = list(lasso = weighted("binary", 1, 0.02), ridge = weighted("binary", 0, 0.05))),
  boosting = list(continuous = unbagged("continuous"), binary = unbagged("binary")),
  coefficients = sapply(names(outcomes), wald, simplify = FALSE),
  gam = sapply(names(outcomes), additive, simplify = FALSE),
  pooling = list(
    varied = pooled(c(0.82, 0.74, 0.88, 0.79, 0.66, 0.81), c(0.02, 0.035, 0.015, 0.05, 0.04, 0.01)),
    alike = pooled(c(0.80, 0.81, 0.79, 0.805), c(0.02, 0.03, 0.025, 0.04))),
  val_prob = list(
    smooth = calibration(plogis((heart$age - 54) / 9 + heart$oldpeak - heart$thalch / 140)),
    tied = calibration(plogis((heart$age %/% 10 - 5) / 2)))
), "tests/reference/heart.json", auto_unbox = TRUE, digits = 12)
