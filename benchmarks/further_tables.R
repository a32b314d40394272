# Writes tables from R packages in the layout that suite.py reads.
#
# Rscript benchmarks/further_tables.R FOLDER

load_from <- function(package, name) {
  found <- new.env()
  data(list = name, package = package, envir = found)
  if (length(found) == 1) found[[ls(found)]] else as.list(found)
}

# Categories become 0/1 columns. Rows with gaps go, and `most` rows are drawn from the others.
write_table <- function(name, y, X, most = Inf) {
  X <- as.data.frame(unclass(X))
  whole <- which(complete.cases(X, y))
  set.seed(0)
  rows <- sort(whole[sample(length(whole), min(most, length(whole)))])
  X <- Filter(function(column) length(unique(column)) > 1, droplevels(X[rows, ]))
  X <- lapply(X, function(own) if (is.numeric(own)) own else model.matrix(~own)[, -1])
  outcome <- if (is.numeric(y)) data.frame(value = y[rows]) else data.frame(class = y[rows])
  path <- file.path(commandArgs(TRUE)[1], paste0(name, ".csv.gz"))
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
  write.csv(cbind(outcome, do.call(cbind, X)), gzfile(path), row.names = FALSE)
}

# For a data frame that holds its outcome.
write_frame <- function(name, frame, outcome, without = NULL, most = Inf) {
  write_table(name, frame[[outcome]], frame[setdiff(names(frame), c(outcome, without))], most)
}

ames <- load_from("modeldata", "ames")
write_frame("ames", transform(ames, Sale_Price = log(Sale_Price)), "Sale_Price", most = 300)
write_frame("cells", load_from("modeldata", "cells"), "class", "case", most = 400)
write_frame("chem", load_from("modeldata", "chem_proc_yield"), "yield")
write_frame("speech", load_from("modeldata", "pd_speech"), "class")
with(load_from("plsgenomics", "Colon"), write_table("colon", factor(Y), X))
with(load_from("caret", "cox2"), write_table("cox2", log(cox2IC50), cox2Descr))
write_frame("dhfr", load_from("caret", "dhfr"), "Y")
dna <- load_from("mlbench", "DNA")
write_frame("dna", transform(dna, Class = Class == "n"), "Class", most = 300)
write_frame("ionosphere", load_from("mlbench", "Ionosphere"), "Class")
write_frame("sonar", load_from("mlbench", "Sonar"), "Class")
write_frame("musk", load_from("kernlab", "musk"), "Class")
write_frame("spam", load_from("kernlab", "spam"), "type", most = 500)
with(load_from("chemometrics", "PAC"), write_table("pac", y, X))
write_frame("phenyl", transform(load_from("chemometrics", "Phenyl"), grp = grp > 0), "grp", most = 300)
with(load_from("spls", "prostate"), write_table("prostate", factor(y), x))
with(load_from("spls", "yeast"), write_table("yeast", y[, 1], x))

nir <- load_from("chemometrics", "NIR")
write_table("spectra/ethanol", nir$yGlcEtOH$Ethanol, nir$xNIR)
write_table("spectra/glucose", nir$yGlcEtOH$Glucose, nir$xNIR)
with(load_from("pls", "gasoline"), write_table("spectra/gasoline", octane, NIR))
with(load_from("pls", "mayonnaise"), write_table("spectra/mayonnaise", oil.type <= 2, NIR))
tecator <- load_from("caret", "tecator")
write_table("spectra/water", tecator$endpoints[, 1], tecator$absorp)
write_table("spectra/protein", tecator$endpoints[, 3], tecator$absorp)
