# Functions that share their names with lavaan's. Each hands lavaan's own objects on to lavaan.

shared_with_lavaan <- function(name, own) {
  function(object, ...) {
    if (inherits(object, "directsem_fit")) {
      return(own(object, ...))
    }
    if (!isS4(object)) refuse(name, "() needs the result of sem(), cfa() or growth().")
    getExportedValue("lavaan", name)(object, ...)
  }
}

parameterEstimates <- parameterestimates <- shared_with_lavaan("parameterEstimates", estimates_table)
standardizedSolution <- standardizedsolution <- shared_with_lavaan("standardizedSolution", standardized_table)
fitMeasures <- fitmeasures <- shared_with_lavaan("fitMeasures", measures_vector)
modindices <- modificationIndices <- modificationindices <- shared_with_lavaan("modindices", indices_table)
lavInspect <- inspect <- shared_with_lavaan("lavInspect", inspected)
lavPredict <- shared_with_lavaan("lavPredict", predict.directsem_fit)

# Both packages name the table's rows after the arguments as they were typed.
lavTestLRT <- function(object, ...) {
  call <- sys.call()
  call[[1]] <- if (inherits(object, "directsem_fit")) quote(stats::anova) else quote(lavaan::lavTestLRT)
  eval.parent(call)
}

# lavaan's functions of these names are not generic, and fail on our fits. So ours must come first in the search path.
stand_before_lavaan <- function(...) {
  names <- intersect(ls(topenv()), setdiff(getNamespaceExports("lavaan"), c("sem", "cfa", "growth")))
  step_back()
  base::attach(mget(names, topenv()), name = "directsem:tables", warn.conflicts = FALSE)
}

step_back <- function() if ("directsem:tables" %in% search()) detach("directsem:tables")

.onLoad <- function(...) {
  setHook(packageEvent("lavaan", "attach"), stand_before_lavaan)
  if ("package:lavaan" %in% search()) stand_before_lavaan()
}

.onUnload <- function(...) {
  step_back()
  event <- packageEvent("lavaan", "attach")
  setHook(event, Filter(\(hook) !identical(hook, stand_before_lavaan), getHook(event)), "replace")
}
