# Time lmer. The arguments are a CSV file, a formula and the columns that are factors.
if (!requireNamespace("lme4", quietly = TRUE)) quit(status = 3)

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
for (name in arguments[-(1:2)]) table[[name]] <- factor(table[[name]])
invisible(lme4::lmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy)) # the first call loads code

times <- c()
while (sum(times) < 1) {
  start <- Sys.time()
  fit <- lme4::lmer(as.formula(arguments[2]), table)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(as.character(packageVersion("lme4")), min(times), as.data.frame(lme4::VarCorr(fit))$sdcor)
