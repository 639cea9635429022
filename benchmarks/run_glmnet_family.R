# Fit glmnet to the arrays in a folder. The arguments are the folder, the family, alpha and the
# threshold. With folds, write held-out predictions of cv.glmnet, and otherwise a path.
if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = 3)

arguments <- commandArgs(trailingOnly = TRUE)
place <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(place(name), "double", file.size(place(name)) / 8)
y <- read("y")
X <- matrix(read("X"), length(y), byrow = TRUE)
family <- arguments[2]
alpha <- as.numeric(arguments[3])
invisible(glmnet::glmnet(X[, 1:2], y, family, nlambda = 3)) # the first call loads code

start <- Sys.time()
if (file.exists(place("folds"))) {
  folds <- read("folds")
  result <- y
  set.seed(0)
  for (fold in unique(folds)) {
    fit <- glmnet::cv.glmnet(X[folds != fold, ], y[folds != fold], family = family, alpha = alpha)
    result[folds == fold] <- predict(fit, X[folds == fold, ], s = "lambda.min", type = "response")
  }
} else {
  glmnet::glmnet.control(fdev = 0, devmax = 1, thresh = as.numeric(arguments[4]), maxit = 1e7)
  fit <- glmnet::glmnet(X, y, family, alpha = alpha, lambda = read("lambda"), standardize = FALSE)
  result <- as.vector(as.matrix(coef(fit)))
}
cat(as.character(packageVersion("glmnet")), as.numeric(Sys.time() - start, units = "secs"))
writeBin(result, place("result"))
