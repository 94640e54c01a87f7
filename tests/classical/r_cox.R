# Writes r_cox.json: Rscript r_cox.R, in this folder. It needs survival and nothing else.
library(survival)
set.seed(1)
n <- 40
people <- data.frame(
  id = 1:n, arm = sample(c("a", "b", "c"), n, TRUE), site = sample(c("east", "west"), n, TRUE),
  entry = sample(0:2, n, TRUE), died = rbinom(n, 1, 0.7)
)
people$exit <- people$entry + sample(1:6, n, TRUE)
people[1:2, c("site", "died")] <- list("north", 0)  # a stratum with no events
rows <- survSplit(Surv(entry, exit, died) ~ ., people, cut = c(2, 4))
rows$x <- round(rnorm(nrow(rows), 3 + rows$died), 1)
rows <- rows[sample(nrow(rows)), ]
rows$last <- as.integer(rows$exit == ave(rows$exit, rows$id, FUN = max))

calls <- c(
  plain = "coxph(Surv(exit, died) ~ x + arm, rows[rows$last == 1, ])",
  strata = "coxph(Surv(exit, died) ~ x + arm + strata(site), rows[rows$last == 1, ])",
  rows = "coxph(Surv(entry, exit, died) ~ x * arm, rows)",
  `rows in strata` = "coxph(Surv(entry, exit, died) ~ x + arm + strata(site), rows)"
)

json <- function(x) {
  if (is.list(x)) {
    return(paste0("{\n", paste0('"', names(x), '": ', sapply(x, json), collapse = ",\n"), "\n}"))
  }
  if (is.matrix(x)) return(paste0("[", paste(apply(x, 1, json), collapse = ", "), "]"))
  text <- if (is.numeric(x)) sprintf("%.10g", x) else paste0('"', x, '"')
  paste0("[", paste(text, collapse = ", "), "]")
}
describe <- function(call) {
  fit <- eval(parse(text = call))
  list(
    call = call, table = summary(fit)$coefficients[, -2], limits = confint(fit, level = 0.9),
    vcov = vcov(fit), loglik = fit$loglik, martingale = residuals(fit, "martingale"),
    score = residuals(fit, "score"), schoenfeld = residuals(fit, "schoenfeld"),
    basehaz = basehaz(fit, centered = FALSE)
  )
}
version <- as.character(packageVersion("survival"))
writeLines(json(list(survival = version, rows = rows, fits = lapply(calls, describe))), "r_cox.json")
