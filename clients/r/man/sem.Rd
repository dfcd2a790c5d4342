\name{sem}
\alias{sem}
\alias{cfa}
\alias{growth}
\alias{directsem}
\title{Fit a structural equation model}
\description{Fits a model in lavaan's syntax on a DirectSEM server. Only the columns in use are sent.}
\usage{
sem(model, data = NULL, ...)
cfa(model, data = NULL, ...)
growth(model, data = NULL, ...)
}
\arguments{
  \item{model}{Text in lavaan's syntax.}
  \item{data}{A data frame or tibble. It may hold factors and haven's labelled columns. Or the path of a
    survey export, which is sent whole; \code{read = list(sheet = 2)} gives options for reading it.}
  \item{...}{lavaan's \code{estimator}, \code{se}, \code{bootstrap}, \code{test}, \code{iseed}, \code{missing},
    \code{ordered}, \code{parameterization}, \code{group}, \code{group.equal}, \code{group.partial}, \code{group.label},
    \code{std.lv}, \code{effect.coding}, \code{orthogonal}, \code{meanstructure}, \code{fixed.x}, \code{cluster},
    \code{sampling.weights}, \code{sample.cov}, \code{sample.mean} and \code{sample.nobs}; or any field of a DirectSEM
    request, such as \code{strata} or \code{prepare}. One that cannot be honoured is an error.}
}
\details{
  With \code{estimator = "ML"}, \code{"MLR"} or \code{"WLSMV"}, lavaan's defaults hold. With \code{"croon"},
  \code{"mom"}, \code{"2sls"}, \code{"ridge"}, \code{"lms"} or no estimator, DirectSEM's do.
  The server's manual, at \code{/manual/}, lists where the numbers depart from lavaan's.
}
\section{The server}{
  \env{DIRECTSEM_URL} and \env{DIRECTSEM_KEY} give a server's address and your key. Without an address, the command
  \command{directsem}, or the one at \env{DIRECTSEM_PROGRAM}, starts a server that lasts until R ends.
  An interrupt cancels a running job.
}
\value{
  A list with the fields of the service's result, such as \code{effects} and \code{factors}. See
  \code{\link{parameterEstimates}} for its tables. It holds the data that were sent.
}
\examples{
\dontrun{
model <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6"
fit <- cfa(model, data = lavaan::HolzingerSwineford1939, estimator = "MLR")
summary(fit)
}
}
