\name{powerAnalysis}
\alias{powerAnalysis}
\title{Simulate power, or find a sample size}
\description{Fits many samples drawn from a population.}
\usage{powerAnalysis(population, ...)}
\arguments{
  \item{population}{A model with a value on every loading and path, or a fit whose estimates are taken as true.}
  \item{...}{The fields of a study, such as \code{n}, \code{replications}, \code{standardized}, \code{model} and
    \code{target = list(parameter = "y ~ x", power = 0.8)}, and \code{estimator} as in \code{\link{sem}}.}
}
\value{A list with \code{summary} and \code{sample_size}. Printing it gives the summary.}
