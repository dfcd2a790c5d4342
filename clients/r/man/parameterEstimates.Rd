\name{parameterEstimates}
\alias{parameterEstimates}
\alias{parameterestimates}
\alias{standardizedSolution}
\alias{standardizedsolution}
\alias{fitMeasures}
\alias{fitmeasures}
\alias{modindices}
\alias{modificationIndices}
\alias{modificationindices}
\alias{lavInspect}
\alias{inspect}
\alias{lavPredict}
\alias{lavTestLRT}
\alias{tidy}
\alias{glance}
\title{Tables of a fit}
\description{
  These have lavaan's names and columns, and hand lavaan's own objects on to lavaan. A fit also has methods for
  \code{summary}, \code{coef}, \code{vcov}, \code{confint}, \code{anova}, \code{predict}, \code{plot} (which needs
  the package rsvg), \code{nobs}, \code{logLik}, and broom's \code{tidy} and \code{glance}.
}
\usage{
parameterEstimates(object, ...)
standardizedSolution(object, ...)
fitMeasures(object, ...)
modindices(object, ...)
lavInspect(object, ...)
lavPredict(object, ...)
lavTestLRT(object, ...)
}
\arguments{
  \item{object}{A result of \code{\link{sem}}, \code{cfa} or \code{growth}.}
  \item{...}{See Details. Any other argument is an error.}
}
\details{
  \describe{
    \item{\code{parameterEstimates}}{\code{se}, \code{zstat}, \code{pvalue}, \code{ci}, \code{level},
      \code{boot.ci.type} (\code{"perc"}, \code{"basic"} or \code{"bca"}), \code{standardized} and \code{rsquare}.}
    \item{\code{standardizedSolution}}{The same but for the last two. Its only \code{type} is \code{"std.all"}.}
    \item{\code{fitMeasures}}{\code{fit.measures}, the names of those wanted.}
    \item{\code{modindices}}{\code{sort.}, \code{minimum.value}, \code{maximum.number} and \code{op}.}
    \item{\code{lavInspect}}{\code{what}: \code{"r2"}, \code{"fit"}, \code{"nobs"}, \code{"ntotal"},
      \code{"group.label"} or \code{"converged"}.}
    \item{\code{lavPredict}}{None. It gives factor scores for each row of the data, and \code{NA} for a row left out.}
    \item{\code{lavTestLRT}}{Further fits to the same data.}
  }
}
\value{A data frame; for \code{fitMeasures} and \code{lavInspect} a vector, and for \code{lavPredict} a matrix.}
