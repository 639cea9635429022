# Time a lasso path on the sparse matrix in a folder. The arguments are the folder and the threshold.
if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = 3)

arguments <- commandArgs(trailingOnly = TRUE)
place <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(place(name), "double", file.size(place(name)) / 8)
y <- read("y")
X <- Matrix::sparseMatrix(i = read("rows") + 1, p = read("starts"), x = read("values"),
                          dims = c(length(y), length(read("starts")) - 1))
invisible(glmnet::glmnet(X[, 1:50], y, nlambda = 3)) # the first call loads code
glmnet::glmnet.control(fdev = 0, devmax = 1, thresh = as.numeric(arguments[2]), maxit = 1e7)

start <- Sys.time()
fit <- glmnet::glmnet(X, y, lambda = read("lambda"), standardize = FALSE)
cat(as.character(packageVersion("glmnet")), as.numeric(Sys.time() - start, units = "secs"))
writeBin(as.vector(as.matrix(fit$beta)), place("result"))
