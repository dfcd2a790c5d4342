\name{report}
\alias{report}
\title{Write a report}
\description{Writes a result's tables, figures, methods and references.}
\usage{report(object, file)}
\arguments{
  \item{object}{A result of \code{\link{sem}}, \code{\link{invariance}} or \code{\link{powerAnalysis}}.}
  \item{file}{A name that ends in \file{.docx} or \file{.html}, or in \file{.xlsx} for the tables alone.}
}
\value{\code{file}, invisibly.}
