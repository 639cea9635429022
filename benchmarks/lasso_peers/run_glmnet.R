# Time glmnet on one problem. The file formats are described in runners.py.
if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = 3)

paths <- commandArgs(trailingOnly = TRUE)
input <- file(paths[1], "rb")
header <- readBin(input, "double", 5)
X <- matrix(readBin(input, "double", header[1] * header[2]), header[1])
y <- readBin(input, "double", header[1])
alphas <- readBin(input, "double", header[3])
close(input)

settings <- if (is.na(header[4])) list() else list(thresh = header[4], maxit = 1e9)
# Version 5 moved these settings into one argument.
if (length(settings) > 0 && "control" %in% names(formals(glmnet::glmnet))) {
  settings <- list(control = settings)
}
solve <- function(...) {
  glmnet::glmnet(X, y, lambda = alphas, standardize = FALSE, intercept = FALSE, ...)
}

invisible(glmnet::glmnet(diag(3), 1:3)) # the first call loads code
times <- c()
while (sum(times) < header[5]) {
  start <- Sys.time()
  fit <- do.call(solve, settings)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), as.vector(as.matrix(fit$beta))), paths[2])
