# Time glmnet. external.py describes the exchange.
if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = 3)

say <- function(line) {
  writeLines(line)
  flush(stdout())
}

solve <- function(problem_path, answer_path) {
  input <- file(problem_path, "rb")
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
  fit_path <- function(...) glmnet::glmnet(X, y, lambda = alphas, standardize = FALSE, ...)

  times <- c()
  say("started")
  while (sum(times) < header[5]) {
    start <- Sys.time()
    fit <- do.call(fit_path, settings)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
    if (length(times) == 1) say("solved")
  }
  writeBin(c(min(times), as.vector(as.matrix(fit$beta))), answer_path)
  say("written")
}

paths <- commandArgs(trailingOnly = TRUE)
invisible(glmnet::glmnet(diag(3), 1:3)) # the first call loads code
say(as.character(packageVersion("glmnet")))
requests <- file("stdin", "r")
while (length(readLines(requests, 1)) > 0) solve(paths[1], paths[2])
