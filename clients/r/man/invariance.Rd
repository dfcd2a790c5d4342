\name{invariance}
\alias{invariance}
\title{Test measurement invariance}
\description{Fits the configural, metric, scalar and strict models across groups or waves, and finds the items that differ.}
\usage{invariance(model, data, ...)}
\arguments{
  \item{model}{The measurement model, in lavaan's syntax.}
  \item{data}{A data frame, or the path of a file.}
  \item{...}{\code{group}, or \code{waves} as in \code{list(c("trust1", "trust2"))}, and the arguments of \code{\link{sem}}.}
}
\value{A list with \code{steps}, \code{items}, \code{group_partial} and \code{means}. Printing it gives the summary.}
